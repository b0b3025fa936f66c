import type { Reason } from '../job/reasons.ts';
import type { JobRecord, JobState } from '../job/record.ts';
import type { Farm, FieldValue } from '../rules/farm.ts';

/** Which jobs. Every part that is given must hold. */
export interface Filter {
  ids?: string[];
  /** A selector, as in routes. */
  where?: string;
  states?: JobState[];
  streams?: string[];
  reasons?: Reason[];
  /** Accepted since then, in milliseconds since 1970. */
  since?: number;
}

/** A job as a listing has it. */
export interface Listed {
  record: JobRecord;
  /** What the selector or the caller has named. */
  values: Record<string, FieldValue | null>;
}

export interface Group {
  values: Record<string, FieldValue | null>;
  states: Partial<Record<JobState, number>>;
  total: number;
  /** Of all attempts, running ones included. */
  ranSeconds: number;
  /** For its open jobs, by the mean of its finished ones and its streams' slots. Absent while either is unknown. */
  leftSeconds?: number;
}

/** One page of a selection. Tickets give the order. */
export interface Paging {
  limit: number;
  /** The last ticket of the page before. */
  after?: string;
  oldestFirst?: boolean;
  /** Leaves out what was accepted past this sequence. */
  through?: number;
}

/** What a selection needs to know beyond the index. */
export interface Surroundings {
  fields: Farm['fields'];
  incoming: string;
  now: number;
  /** By stream and priority, the sequence through which jobs are with a worker, even if no attempt is on record. */
  handedOut: Record<string, number>;
  slots: Record<string, number>;
  /** The jobs that have no record yet. */
  unrouted: JobRecord[];
}
