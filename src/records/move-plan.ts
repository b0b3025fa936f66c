import type { Shelving } from '../farm/envelope.ts';
import type { Failure, FailureReport } from '../job/failure.ts';
import { HEADER, headerBlock, headerLine, headerValue, parseHeaders } from '../job/headers.ts';
import type { Cause } from '../job/lifecycle.ts';
import type { Addressed, JobBytes } from '../job/message.ts';
import { parkingOfSubject } from '../job/priority.ts';
import { Refusal } from '../job/reasons.ts';
import type { Decision, Rules } from '../rules/decide.ts';
import type { Edit } from '../rules/edit.ts';
import type { JobRef } from './claims.ts';

/** One job of a move, in a form that any router reads the same. */
export type Step = { job: JobRef } &
  /** `isPrioritySet`: an operator or a promotion chose it, and a reroute keeps it. */
  (
    | ({
        kind: 'queue';
        cause: Cause;
        route?: string;
        revision?: number;
        attempts: number;
        isPrioritySet?: boolean;
      } & Shelving)
    | { kind: 'letter'; refusal: Refusal; failure?: Failure; history?: string[]; route?: string }
    /** `job` names a dead letter, or with `isGone` a job of the history. */
    | { kind: 'replay'; edits: Edit[]; destination: string }
  ) & {
    /** Its message is gone, so the copy is made from the history. */
    isGone?: boolean;
  };

/** The write that is under way. It is stored first, and removed only when each job is in one place. */
export interface MovePlan {
  /** The broker's name for the stream that gets the copies, and when that was created. */
  to: string;
  created: string;
  /** Its last sequence before the write. */
  after: number;
  /** What became of later sequences is told after this event. */
  since?: number;
  steps: Step[];
}

export const MOVE_KEY = 'move';

export interface Move {
  step: Step;
  copy: JobBytes;
}

const MOST = { jobs: 1024, bytes: 2 * 1024 * 1024 };

/** The first moves, as many as one plan of at most `planBytes` can hold, and at least one. */
export function firstPlanned<Item extends Move>(moves: readonly Item[], planBytes: number): Item[] {
  let [copies, steps] = [0, 0];
  const end = moves.findIndex(({ step, copy }, index) => {
    copies += copy.header.length + copy.body.length;
    steps += Buffer.byteLength(JSON.stringify(step)) + 1;
    return index > 0 && (index === MOST.jobs || copies > MOST.bytes || steps > planBytes);
  });
  return moves.slice(0, end < 0 ? undefined : end);
}

/**
 * Where each copy of a plan was stored, if it was, given that the stream now ends at `last` and has these tickets past
 * `after`. The write was on condition that the stream ended at `after`, so the copies lie in a row from there, and one
 * that a worker has finished since still counts. That ends at the first message that is someone else's.
 */
export function positionsOf(
  { after, steps }: Pick<MovePlan, 'after' | 'steps'>,
  last: number,
  present: ReadonlyMap<number, string>,
): (number | undefined)[] {
  const seqs = new Map(present.entries().map(([seq, ticket]) => [ticket, seq]));
  let isInRow = true;
  return steps.map(({ job: { ticket } }, index) => {
    const seq = after + 1 + index;
    isInRow &&= seq <= last && (present.get(seq) ?? ticket) === ticket && (seqs.get(ticket) ?? seq) === seq;
    return isInRow ? seq : seqs.get(ticket);
  });
}

/** The message id in a tier stream is the router's, and must not pass for the job's own id. */
function decideAgain(job: JobRef, { header, body }: JobBytes, rules: Rules): Decision {
  const keptId = job.id === job.ticket ? '' : headerLine(HEADER.keptId, job.id);
  return rules.decide({ header: headerBlock(keptId + parseHeaders(header).ownLines), body });
}

/** Where the current rules send a job of a tier stream. Undefined when it stays. A held job stays held. */
export function rerouteStep(job: JobRef, message: Addressed, rules: Rules, revision: number): Step | undefined {
  const { outcome, route } = decideAgain(job, message, rules);
  if (outcome instanceof Refusal) return { kind: 'letter', job, refusal: outcome, route };
  const priority = headerValue(message.header, HEADER.priority) === undefined ? outcome.priority : job.priority;
  if (outcome.stream === job.stream && priority === job.priority) return undefined;
  const parked =
    parkingOfSubject(message.subject) === 'held' ? 'held' : outcome.turn === undefined ? undefined : 'turn';
  return {
    kind: 'queue',
    cause: 'rerouted',
    job,
    ...outcome,
    priority,
    parked,
    revision,
    attempts: job.earlierAttempts,
  };
}

/** A move within the job's stream. One that is not held takes its turn again in a fair stream, if it was parked. */
export function shelvingStep(
  cause: Cause,
  job: JobRef,
  message: Addressed,
  rules: Rules,
  priority = job.priority,
): Step {
  const was = parkingOfSubject(message.subject);
  const isFair = cause !== 'turn' && rules.farm.streams[job.stream]?.fairBy !== undefined;
  const turn = isFair ? rules.turnIn(job.stream, decideAgain(job, message, rules).facts) : undefined;
  const parked =
    cause === 'held' || (was === 'held' && cause !== 'released') ? 'held' : was && isFair ? 'turn' : undefined;
  const isPrioritySet = cause === 'prioritised' || cause === 'promoted';
  return {
    kind: 'queue',
    cause,
    job,
    stream: job.stream,
    priority,
    parked,
    turn,
    isPrioritySet,
    attempts: job.earlierAttempts,
  };
}

export function letterStep(
  job: JobRef,
  { reason, ...failure }: FailureReport,
  history?: string[],
): Extract<Step, { kind: 'letter' }> {
  return { kind: 'letter', job, refusal: new Refusal(reason, failure.detail), failure, history };
}

/** What users are told: a stream's name in routes.yaml, or a reason. */
export function destinationOfStep(step: Step): string {
  return step.kind === 'queue' ? step.stream : step.kind === 'letter' ? step.refusal.reason : step.destination;
}
