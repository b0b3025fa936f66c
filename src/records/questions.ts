/** What the lead router is asked about jobs, and what it answers. */
import type { Ending } from '../job/events.ts';
import type { Priority } from '../job/priority.ts';
import type { JobState } from '../job/record.ts';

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

/** For what changes jobs, so that a failure is told, and not waited out. */
export type Answer<Value> = { value: Value } | { error: string };
