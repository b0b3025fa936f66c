import type { PoolState } from '../farm/pool.ts';
import type { Reason } from '../job/reasons.ts';
import { isOpen, type JobState } from '../job/record.ts';
import { count } from '../text/text.ts';
import type { Stored } from './confirmed.ts';
import { JobRefusedError, type Placement } from './draft.ts';
import type { Kept } from './duplicates.ts';

/** The broker has stored the job. */
export interface Receipt extends Placement, Stored {
  /** Live workers and waiting jobs of its stream. Undefined when no router answers. */
  workers: number | undefined;
  waiting: number | undefined;
  /** For a duplicate, the state of the job that stands for it, if a router says. */
  state?: JobState;
  /** Why the job will not start soon, or keeps another priority, if that is known. */
  warning: string | undefined;
}

/** Writes the receipts for one stream, from its figures as they were before the jobs were sent. */
export class ReceiptWriter {
  private waiting: number | undefined;
  private readonly warningStart: string | undefined;
  readonly pool: PoolState | undefined;

  /** `pool` is undefined when no router answers. */
  constructor(stream: string, pool: PoolState | undefined) {
    this.pool = pool;
    this.waiting = pool?.waiting;
    if (!pool) this.warningStart = `accepted for ${stream}, but no router answers`;
    else if (pool.paused || pool.workers === 0)
      this.warningStart = `accepted for ${stream}: ${pool.paused ? 'paused' : count(pool.workers, 'worker')}, `;
  }

  receiptFor({ id, stream, route, priority }: Placement, { seq, duplicate, first }: Kept): Receipt {
    const kept = first && isOpen(first.state) ? (first.priority ?? priority) : priority;
    if (this.waiting !== undefined && !duplicate) this.waiting++;
    const { waiting, warningStart, pool } = this;
    const warning = warningStart && pool ? `${warningStart}${waiting} waiting` : warningStart;
    return {
      id,
      stream,
      route,
      priority: kept,
      seq,
      duplicate,
      state: first?.state,
      workers: pool?.workers,
      waiting,
      warning:
        kept !== priority ? `its priority was not changed, and is still ${kept}` : duplicate ? undefined : warning,
    };
  }
}

/** What became of one job of an input, as JSON has it. */
export function resultFacts<Accepted>(
  result: Accepted | Error,
): Accepted | { reason: Reason; detail: string } | { error: string } {
  if (result instanceof JobRefusedError) return { reason: result.reason, detail: result.detail };
  return result instanceof Error ? { error: result.message } : result;
}
