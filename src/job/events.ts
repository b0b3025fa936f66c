import type { Priority } from './priority.ts';
import type { Reason } from './reasons.ts';

/** How a job ends: done, cancelled, lost, or a dead-letter reason. */
export type Ending = 'done' | 'cancelled' | 'lost' | Reason;

/** Published on `<namespace>.events.<stream>.<outcome>`. Every outcome but `retry` ends the job. */
export interface JobEvent {
  id: string;
  /** Tells apart jobs that share an id. */
  ticket: string;
  stream: string;
  outcome: Ending | 'retry';
  priority?: Priority;
  attempt?: number;
  host?: string;
  /** From acceptance to the start of the first attempt. */
  waitedMs?: number;
  ranMs?: number;
  detail?: string;
  result?: unknown;
}
