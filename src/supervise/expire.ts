import { poolConsumers } from '../farm/pool.ts';
import { expiryReport } from '../job/failure.ts';
import { queueOf } from '../records/figures.ts';
import type { Queue } from '../records/job-index.ts';
import { letterStep } from '../records/move-plan.ts';
import type { StreamSettings } from '../rules/farm.ts';
import { moveRecords } from './move-waiting.ts';
import type { Supervisor } from './supervisor.ts';

const JOBS_A_MOVE = 1024;

/** Dead-letters the jobs that have waited past `ttl`. The index names them, so no other job is read. */
export async function expire(supervisor: Supervisor, stream: string, { ttlMs }: StreamSettings): Promise<void> {
  if (ttlMs === undefined) return;
  const { broker, records } = supervisor;
  const report = expiryReport(ttlMs);
  for (let moved = JOBS_A_MOVE; moved >= JOBS_A_MOVE && (await records.freshen());) {
    const queues = (await poolConsumers(broker, stream)).flatMap((consumer): Queue[] => [
      queueOf(broker, stream, consumer),
      { stream, shelf: `turn-${consumer.priority}`, handedOut: 0 },
    ]);
    const due = await records.index.call('due', queues, broker.now() - ttlMs, JOBS_A_MOVE);
    moved = (await moveRecords(supervisor, stream, due, (job) => letterStep(job, report))).length;
  }
}
