import { poolConsumers } from '../farm/pool.ts';
import { acceptedMillisOf } from '../job/message.ts';
import { PRIORITIES, type Shelf } from '../job/priority.ts';
import type { JobRecord } from '../job/record.ts';
import { shelvingStep } from '../records/move-plan.ts';
import type { StreamSettings } from '../rules/farm.ts';
import { moveRecords } from './move-waiting.ts';
import type { Supervisor } from './supervisor.ts';

const JOBS_A_MOVE = 1024;
/** A move ends a retry's delay, so it waits until this little of that is left. */
const NEARLY_DUE_MS = 1500;

/** Gives jobs the priority that was chosen while they ran or waited for a retry. */
export async function grantWishes(supervisor: Supervisor, stream: string): Promise<void> {
  const { broker, records } = supervisor;
  const due = (await records.index.call('wishing', stream)).filter(
    ({ retryAt = 0 }) => retryAt < broker.now() + NEARLY_DUE_MS,
  );
  const { rules } = supervisor.farm();
  await moveRecords(
    supervisor,
    stream,
    due,
    (job, message, record) => record?.wish && shelvingStep('prioritised', job, message, rules, record.wish),
  );
}

/** Raises by one the jobs that have waited `promote_after` at their priority. Those lie first on their shelves. */
export async function promote(
  supervisor: Supervisor,
  stream: string,
  { promoteAfterMs }: StreamSettings,
): Promise<void> {
  if (promoteAfterMs === undefined) return;
  const { broker, records } = supervisor;
  const { rules } = supervisor.farm();
  for (const [rank, consumer] of (await poolConsumers(broker, stream)).entries()) {
    const higher = PRIORITIES[rank - 1];
    if (!higher) continue;
    const now = broker.now();
    const isDue = ({ state, since, ticket, retryAt = 0 }: JobRecord): boolean =>
      (state === 'waiting' || state === 'retrying') &&
      retryAt < now &&
      (since ?? acceptedMillisOf(ticket)) + promoteAfterMs < now;
    const first = async (shelf: Shelf, from: number): Promise<JobRecord[]> => {
      const firstOf = (most: number): Promise<JobRecord[]> =>
        records.index.call('stored', stream, shelf, from, Number.MAX_SAFE_INTEGER, most);
      return (await firstOf(16)).some(isDue) ? firstOf(JOBS_A_MOVE) : [];
    };
    const retrying = await records.index.call(
      'due',
      [{ stream, shelf: consumer.priority, handedOut: Number.MAX_SAFE_INTEGER }],
      now - promoteAfterMs,
      256,
    );
    const waiting = [
      ...(await first(consumer.priority, consumer.delivered.stream_seq + 1)),
      ...(await first(`turn-${consumer.priority}`, 1)),
    ];
    await moveRecords(supervisor, stream, [...retrying, ...waiting].filter(isDue), (job, message) =>
      shelvingStep('promoted', job, message, rules, higher),
    );
  }
}
