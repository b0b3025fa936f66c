import type { PoolState } from '../broker/pool.ts';
import { count } from '../job/text.ts';
import type { Stored } from './confirmed.ts';
import type { Placement } from './draft.ts';

/** The broker has stored the job. */
export interface Receipt extends Placement, Stored {
  /** Live workers and waiting jobs of its stream. Undefined when no router answers. */
  workers: number | undefined;
  waiting: number | undefined;
  /** Why the job will not start soon, if that is known. */
  warning: string | undefined;
}

/** Writes the receipts for one stream, from its figures as they were before the jobs were sent. */
export class ReceiptWriter {
  private waiting: number | undefined;
  private readonly warningStart: string | undefined;
  private readonly pool: PoolState | undefined;

  /** `pool` is undefined when no router answers. */
  constructor(stream: string, pool: PoolState | undefined) {
    this.pool = pool;
    this.waiting = pool?.waiting;
    if (!pool) this.warningStart = `accepted for ${stream}, but no router answers`;
    else if (pool.paused || pool.workers === 0)
      this.warningStart = `accepted for ${stream}: ${pool.paused ? 'paused' : count(pool.workers, 'worker')}, `;
  }

  receiptFor({ id, stream, route, priority }: Placement, { seq, duplicate }: Stored): Receipt {
    if (this.waiting !== undefined && !duplicate) this.waiting++;
    const { waiting, warningStart, pool } = this;
    const warning = warningStart && pool ? `${warningStart}${waiting} waiting` : warningStart;
    return {
      id,
      stream,
      route,
      priority,
      seq,
      duplicate,
      workers: pool?.workers,
      waiting,
      warning: duplicate ? undefined : warning,
    };
  }
}
