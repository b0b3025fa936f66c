import { type PoolConsumer, poolConsumers } from '../farm/pool.ts';
import { expiryReport } from '../job/failure.ts';
import type { StoredMessage } from '../job/message.ts';
import { getMessages } from '../nats/stored.ts';
import { queueOf } from '../records/figures.ts';
import { letterStep } from '../records/move-plan.ts';
import type { StreamSettings } from '../rules/farm.ts';
import { moveWaiting } from './move-waiting.ts';
import type { Supervisor } from './supervisor.ts';

const JOBS_A_MOVE = 1024;

/** Dead-letters the jobs that have waited past `ttl`. The index names them, so no other job is read. */
export async function expire(supervisor: Supervisor, stream: string, { ttlMs }: StreamSettings): Promise<void> {
  if (ttlMs === undefined) return;
  const { broker, records, gates } = supervisor;
  const dueAmong = async (consumers: PoolConsumer[]): Promise<number[]> => {
    const queues = consumers.map((consumer) => queueOf(broker, stream, consumer));
    const due = await records.index.call('due', queues, broker.now() - ttlMs, JOBS_A_MOVE);
    return due.map(({ seq = 0 }) => seq).toSorted((a, b) => a - b);
  };
  const read = async (seqs: number[]): Promise<StoredMessage[]> => [
    ...(await getMessages(broker, broker.names.tierStream(stream), seqs)).values(),
  ];
  await records.freshen();
  if ((await read(await dueAmong(await poolConsumers(broker, stream)))).length === 0) return;
  const report = expiryReport(ttlMs);
  await gates.whileLocked(stream, async (consumers) => {
    for (let moved = JOBS_A_MOVE; moved >= JOBS_A_MOVE; await records.catchUp()) {
      const seqs = await dueAmong(consumers);
      moved = (
        await moveWaiting(
          supervisor,
          { stream, consumers },
          () => read(seqs),
          (job) => letterStep(job, report),
        )
      ).length;
    }
  });
}
