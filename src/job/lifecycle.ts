import { printable } from '../text/text.ts';
import type { Parking, Priority } from './priority.ts';
import type { Reason } from './reasons.ts';
import { type Attempt, isOpen, type JobRecord, type JobState } from './record.ts';

/**
 * The one place where a job changes state. "Open" is not-routed, waiting, held, running or retrying.
 *
 * | Event         | From                       | To                      |
 * | ------------- | -------------------------- | ----------------------- |
 * | accepted      | no record                  | not-routed              |
 * | placed        | no record, open, lost      | waiting or held         |
 * | started       | waiting, running, retrying | running                 |
 * | ended         | open                       | done, retrying or dead  |
 * | ended, acked  | lost                       | done, on late evidence  |
 * | acked         | open                       | done                    |
 * | dead-lettered | no record, open, lost      | dead                    |
 * | cancelled     | no record, open, lost      | cancelled               |
 * | cut-off       | open                       | not-routed, for a refill |
 * | lost          | open                       | lost, or cancelled if that had begun |
 *
 * In any other state an event changes at most the details. Each may come twice.
 */

/** Why a job came to lie where it does. `found`: it was there, and no event said so. */
export type Cause =
  'routed' | 'found' | 'rerouted' | 'requeued' | 'refilled' | 'held' | 'released' | 'prioritised' | 'promoted' | 'turn';

export interface Place {
  stream: string;
  seq: number;
}

/** What a job that comes from the incoming stream brings along. */
export interface Origin {
  route?: string;
  revision?: number;
  /** The ticket of the dead job that it replays. */
  replays?: string;
  digest?: string;
}

export type Happening =
  | ({ kind: 'accepted'; stream?: string; priority?: Priority } & Origin)
  | ({ kind: 'placed'; priority: Priority; cause: Cause; parked?: Parking; turn?: string } & Place & Origin)
  | ({ kind: 'started'; attempt: Attempt; progress?: number } & Place)
  | ({ kind: 'ended'; attempt?: Attempt; state: 'done' | 'retrying' | 'dead' } & Pick<
      JobRecord,
      'retryAt' | 'reason' | 'detail' | 'result'
    > &
      Place)
  | { kind: 'acked' }
  | ({ kind: 'dead-lettered'; letter: number; reason: Reason; detail: string; stream?: string } & Origin)
  | ({ kind: 'cancelled' } & Partial<Place>)
  | { kind: 'cancelling' }
  | { kind: 'cut-off' }
  | { kind: 'lost'; detail: string }
  | { kind: 'replayed'; as: number }
  | { kind: 'wished'; priority: Priority }
  | { kind: 'superseded' }
  /** The record of the ended job that this one replays. */
  | { kind: 'inherited'; from: JobRecord };

export type RecordEvent = Happening & { id: string; ticket: string };

const KEPT = { attempts: 20, moves: 20 };

const MOVE_WORDS: Partial<Record<Cause, string>> = {
  rerouted: 'rerouted to',
  requeued: 'queued anew in',
  refilled: 'restored from the history to',
  held: 'held in',
  released: 'released in',
  prioritised: 'given another priority in',
  promoted: 'promoted in',
};

function withMove({ moves = [] }: JobRecord, at: number, what: string): string[] {
  return [...moves, `${new Date(at).toISOString()} ${what}`].slice(-KEPT.moves);
}

/** Ends the attempt that is under way, if one is. */
function closed(attempts: Attempt[], outcome: Attempt['outcome'], endedAt: number): Attempt[] {
  const last = attempts.at(-1);
  return last && !last.outcome ? attempts.with(-1, { ...last, outcome, endedAt }) : attempts;
}

const isSameRun = (a: Attempt, b: Attempt): boolean => a.startedAt === b.startedAt && a.host === b.host;

function withAttempt(attempts: Attempt[], attempt: Attempt): Attempt[] {
  const index = attempts.findIndex((other) => isSameRun(other, attempt));
  if (index >= 0) return attempts.with(index, attempt);
  return [...closed(attempts, 'lapsed', attempt.startedAt), attempt].slice(-KEPT.attempts);
}

/** Whether word of an attempt is news. A worker that was taken for dead may still report on its own. */
function isNews({ attempts }: JobRecord, attempt: Attempt): boolean {
  const known = attempts.find((other) => isSameRun(other, attempt));
  return !known || (known === attempts.at(-1) && (known.outcome ?? 'lapsed') === 'lapsed');
}

function ending(record: JobRecord, state: JobState, at: number): JobRecord {
  const outcome = state === 'done' || state === 'cancelled' ? state : 'lapsed';
  const attempts = closed(record.attempts, outcome, at);
  const progress = state === 'done' ? 1 : record.progress;
  return { ...record, state, attempts, progress, stored: false, endedAt: at, retryAt: undefined, detail: undefined };
}

function placed(record: JobRecord, event: Extract<Happening, { kind: 'placed' }>, at: number): JobRecord {
  const { stream, seq, priority, cause, route = record.route, revision, digest = record.digest } = event;
  const isThere = record.stream === stream && record.seq === seq;
  // Word of its first place can come after it has left.
  if (isThere || (cause === 'routed' && record.seq !== undefined))
    return { ...record, digest, revision: (isThere && cause === 'rerouted' ? revision : record.revision) ?? revision };
  const words = MOVE_WORDS[cause];
  const moves = words ? withMove(record, at, `${words} ${stream}`) : record.moves;
  const place = { stream, seq, priority, route, revision: revision ?? record.revision, digest, moves };
  if (!isOpen(record.state) && record.state !== 'lost') return record;
  const attempts = closed(record.attempts, 'lapsed', at);
  const { parked, turn = record.turn } = event;
  const since = cause === 'released' || (record.seq !== undefined && priority !== record.priority) ? at : record.since;
  const wish = record.wish === priority || cause === 'prioritised' ? undefined : record.wish;
  return {
    id: record.id,
    ticket: record.ticket,
    state: parked === 'held' ? 'held' : 'waiting',
    stored: true,
    attempts,
    ...place,
    parked,
    turn,
    since,
    wish,
  };
}

function ended(record: JobRecord, event: Extract<Happening, { kind: 'ended' }>, at: number): JobRecord {
  const { attempt, state, retryAt, reason, detail, result } = event;
  // A worker's own word may come after the broker's word of its ack.
  if (record.state === 'done' && state === 'done' && attempt && record.result === undefined)
    return { ...record, attempts: withAttempt(record.attempts, attempt), result, detail };
  if (!isOpen(record.state) && !(record.state === 'lost' && state === 'done')) return record;
  if (attempt && state !== 'done' && !isNews(record, attempt)) return record;
  const attempts = attempt ? withAttempt(record.attempts, attempt) : closed(record.attempts, 'lapsed', at);
  if (state === 'retrying') return { ...record, state, attempts, retryAt, progress: undefined };
  return { ...ending({ ...record, attempts }, state, at), stored: state === 'dead', reason, detail, result };
}

/** The record after `event`, which was stored at `at`. Undefined when there was none, and the event cannot begin one. */
export function next(before: JobRecord | undefined, event: RecordEvent, at: number): JobRecord | undefined {
  if (!before && !['accepted', 'placed', 'dead-lettered', 'cancelled'].includes(event.kind)) return undefined;
  const record = before ?? { id: event.id, ticket: event.ticket, state: 'not-routed', attempts: [] };
  const canEnd = isOpen(record.state) || record.state === 'lost';
  switch (event.kind) {
    case 'accepted': {
      const { stream, priority, route, revision, digest } = event;
      if (before) return { ...before, revision: before.revision ?? revision, priority: before.priority ?? priority };
      return { ...record, stream, priority, route, revision, digest };
    }
    case 'placed':
      return placed(record, event, at);
    case 'started':
      if (!record.stored || !isOpen(record.state) || !isNews(record, event.attempt)) return record;
      return {
        ...record,
        state: 'running',
        retryAt: undefined,
        progress: event.progress,
        attempts: withAttempt(record.attempts, event.attempt),
      };
    case 'ended':
      return ended(record, event, at);
    case 'acked':
      return canEnd ? ending(record, 'done', at) : { ...record, stored: false };
    case 'dead-lettered': {
      const {
        letter,
        reason,
        detail,
        stream = record.stream,
        route = record.route,
        revision = record.revision,
      } = event;
      if (!canEnd && record.state !== 'dead') return { ...record, letter };
      const dead = canEnd ? ending(record, 'dead', at) : record;
      return { ...dead, stored: false, letter, reason, detail, stream, route, revision };
    }
    case 'cancelled':
      return canEnd ? { ...ending(record, 'cancelled', at), stream: record.stream ?? event.stream } : record;
    case 'cut-off': {
      const attempts = closed(record.attempts, 'lapsed', at);
      return { ...record, attempts, stored: false, seq: 0, state: isOpen(record.state) ? 'not-routed' : record.state };
    }
    case 'cancelling':
      return isOpen(record.state) ? { ...record, cancelling: true } : record;
    case 'lost':
      if (record.cancelling && isOpen(record.state)) return ending(record, 'cancelled', at);
      return isOpen(record.state)
        ? { ...ending(record, 'lost', at), detail: event.detail }
        : { ...record, stored: false };
    case 'replayed':
      return { ...record, replayedAs: event.as };
    case 'wished':
      return isOpen(record.state)
        ? { ...record, wish: event.priority === record.priority ? undefined : event.priority }
        : record;
    case 'superseded':
      return record.state === 'lost' ? { ...record, superseded: true } : record;
    case 'inherited': {
      const { attempts, reason, detail, state, endedAt = at } = event.from;
      const moves = withMove(
        event.from,
        endedAt,
        state === 'dead' ? `dead-lettered as ${reason}: ${printable(detail ?? '', 300)}` : state,
      );
      return { ...record, attempts, moves: withMove({ ...record, moves }, at, 'replayed') };
    }
  }
}
