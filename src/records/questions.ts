/** What the lead router is asked about jobs, and what it answers. */
import type { Ending } from '../job/events.ts';
import type { Priority } from '../job/priority.ts';
import type { JobState } from '../job/record.ts';
import type { Filter, Group, Listed, Paging } from './filter.ts';

/** A job as its receipt names it: its sequence in the incoming stream, and its id. */
export type Receipted = [seq: number, id: string];

export const JOBS_A_QUESTION = 1000;
/** How long the lead holds back an answer to `ends` that would be empty. */
export const ENDS_WITHIN_MS = 2000;

export interface End {
  /** `done`, `cancelled`, `lost`, a dead-letter reason, or `unknown` for a job that is past the farm's history. */
  outcome: Ending | 'unknown';
  detail?: string;
  /** What its worker gave back. */
  result?: unknown;
}

/** The answer to `ends`, by sequence. */
export interface JobNews {
  ends: [number, End][];
  progress: [number, number][];
}

/** What a worker is told of its pool. */
export interface Peers {
  workers: number;
  /** Some of the hosts that take jobs and retries, each with how long ago it last finished one. */
  hosts: { host: string; doneMsAgo: number }[];
}

/** The newest submission of one body with the same headers. */
export interface Submission {
  seq: number;
  state: JobState;
  priority?: Priority;
  ageMs: number;
}

/** So that a failure is told, and not waited out. */
export type Answer<Value> = { value: Value } | { error: string; isMisuse?: boolean };

export interface JobsQuestion {
  filter: Filter;
  paging?: Paging;
  groupBy?: string[];
}

export interface JobsAnswer {
  jobs: Listed[];
  groups?: Group[];
  /** What the next page comes after, if there is one. */
  next?: string;
}

export type Control = { action: 'cancel' | 'hold' | 'release' | 'retry' } | { action: 'priority'; to: Priority };

/** Each selected job is in one of the figures after `matched`. */
export interface ControlTally {
  matched: number;
  changed: number;
  /** It was so already, or for `retry` is still open or has been sent again. */
  unchanged: number;
  ended: number;
  /** `hold` does not stop these. */
  running: number;
  /** Not routed yet, or for `retry` no longer in the history. */
  skipped: number;
}

/** One page of a control. The first has no `after`, and its answer fixes `through` and `total`. */
export type ControlQuestion = Control & { filter: Filter; dryRun: boolean } & Pick<Paging, 'after' | 'through'>;

export interface ControlAnswer extends Pick<Paging, 'after' | 'through'> {
  tally: ControlTally;
  total?: number;
}

/** Some of a running attempt's output, and the number of its next line. */
export interface LiveOutput {
  text: string;
  next: number;
  attempt: number;
}
