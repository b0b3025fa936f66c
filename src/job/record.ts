import { printable } from '../text/text.ts';
import type { Parking, Priority } from './priority.ts';
import type { Reason } from './reasons.ts';

/** `unknown`: it has no record, since it never was or is past `history`. */
export const JOB_STATES = [
  'not-routed',
  'waiting',
  'held',
  'running',
  'retrying',
  'done',
  'cancelled',
  'dead',
  'lost',
  'unknown',
] as const;
export type JobState = (typeof JOB_STATES)[number];

/** As JSON. A larger result is not kept. */
export const RESULT_BYTES = 16_384;

export function isOpen(state: JobState): boolean {
  return (
    state === 'waiting' || state === 'running' || state === 'retrying' || state === 'not-routed' || state === 'held'
  );
}

/** One run of a job. Times are milliseconds since 1970, by the broker's clock. */
export interface Attempt {
  /** 1 for the first. A hand-back is free, so the next run has the same number. */
  attempt: number;
  host?: string;
  startedAt: number;
  endedAt?: number;
  /** `lapsed`: its worker stopped renewing the lease. */
  outcome?: 'done' | 'failed' | 'lapsed' | 'handed-back' | 'cancelled';
  detail?: string;
  exitCode?: number;
  signal?: string;
  /** The end of what it printed. */
  output?: string;
}

/** All that is known of one accepted job. Only `next` in lifecycle.ts makes or changes one. */
export interface JobRecord {
  id: string;
  ticket: string;
  state: JobState;
  /** The tier stream that it is in, or was in last, as routes.yaml names it. */
  stream?: string;
  /** Its sequence there. */
  seq?: number;
  /** Whether that message should still be there. A dead job's is, until its letter is written. */
  stored?: boolean;
  priority?: Priority;
  parked?: Parking;
  /** In a fair stream, whose turn it takes. */
  turn?: string;
  /** When it came to its priority, or was released, if that was not at its acceptance. */
  since?: number;
  /** The priority that it is to have for its next attempt. */
  wish?: Priority;
  route?: string;
  /** The rules that last chose its stream. */
  revision?: number;
  retryAt?: number;
  /** From 0 to 1, as its running attempt last said. */
  progress?: number;
  /** What its worker gave back: any JSON. */
  result?: unknown;
  endedAt?: number;
  reason?: Reason;
  detail?: string;
  attempts: Attempt[];
  /** Its moves, each a line that starts with the time. */
  moves?: string[];
  /** Its sequence in the dead-letter stream. */
  letter?: number;
  /** The sequence in the incoming stream at which its letter was submitted again. */
  replayedAs?: number;
  /** `cancel` has begun to remove it. */
  cancelling?: boolean;
  /** Set on a lost job whose id has been submitted again. */
  superseded?: boolean;
  /** Set on a job that was sent again after its end: what makes two submissions the same. */
  digest?: string;
}

/** It has ended, and nothing more is to be done about it. */
export function isSettled({ state, stored }: JobRecord): boolean {
  return !isOpen(state) && !stored;
}

export function attemptLine({ attempt, host, startedAt, outcome, detail }: Attempt): string {
  const what = detail ?? (outcome ? OUTCOME_WORDS[outcome] : 'Running.');
  return printable(`${new Date(startedAt).toISOString()} attempt ${attempt} on ${host}: ${what}`, 400);
}

const OUTCOME_WORDS = {
  done: 'Done.',
  failed: 'Failed.',
  lapsed: 'Its worker stopped renewing the lease.',
  'handed-back': 'Handed back.',
  cancelled: 'Cancelled.',
};

/** Its attempts and moves, oldest first. */
export function historyOf({ attempts, moves = [] }: JobRecord): string[] {
  return [...attempts.map(attemptLine), ...moves].toSorted();
}

/** Its message lies in a tier stream. */
export function isQueued(record: JobRecord): record is JobRecord & { stream: string; seq: number } {
  return record.stored === true;
}

/** A record without its long parts. */
export function outlineOf({
  id,
  ticket,
  state,
  stream,
  seq,
  priority,
  route,
  revision,
  reason,
  letter,
  endedAt,
}: JobRecord): JobRecord {
  return { id, ticket, state, stream, seq, priority, route, revision, reason, letter, endedAt, attempts: [] };
}

/** From 0 to 1, to three places. Undefined for what is no number. */
export function asFraction(value: unknown): number | undefined {
  return typeof value === 'number' && !Number.isNaN(value)
    ? Math.round(Math.min(1, Math.max(0, value)) * 1000) / 1000
    : undefined;
}

export function withoutOutput(record: JobRecord): JobRecord {
  return { ...record, attempts: record.attempts.map((attempt) => ({ ...attempt, output: undefined })) };
}
