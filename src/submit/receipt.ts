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

function warningOf(stream: string, pool: PoolState | undefined): string | undefined {
  if (!pool) return `accepted for ${stream}, but no router answers`;
  if (pool.workers > 0 && !pool.paused) return undefined;
  return `accepted for ${stream}: ${pool.paused ? 'paused' : count(pool.workers, 'worker')}, ${pool.waiting} waiting`;
}

/** Also counts the job into `pool`, which was read before it was sent. */
export function receiptOf(
  { id, stream, route, priority }: Placement,
  { seq, duplicate }: Stored,
  pool: PoolState | undefined,
): Receipt {
  if (pool && !duplicate) pool.waiting++;
  const warning = duplicate ? undefined : warningOf(stream, pool);
  return { id, stream, route, priority, seq, duplicate, workers: pool?.workers, waiting: pool?.waiting, warning };
}
