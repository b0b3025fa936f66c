import pMap from 'p-map';
import { isQuiet, type PoolConsumer } from '../farm/pool.ts';
import { type StoredMessage, ticketOf } from '../job/message.ts';
import { parkingOfSubject } from '../job/priority.ts';
import { isOpen, type JobRecord } from '../job/record.ts';
import { getMessage, getMessages } from '../nats/stored.ts';
import { type Claim, type JobRef, refOf, released } from '../records/claims.ts';
import type { Step } from '../records/move-plan.ts';
import type { Loaded } from '../records/sources.ts';
import { failuresOf } from './letters.ts';
import type { Supervisor } from './supervisor.ts';

/** Where a job that nobody runs goes. Undefined when it stays. */
export type Planner = (job: JobRef, message: StoredMessage, record: JobRecord | undefined) => Step | undefined;

/** Takes a job that has been handed out, if nobody runs it now. */
async function claimForMove(
  { broker, claims }: Supervisor,
  job: JobRef,
  consumer: PoolConsumer,
): Promise<Claim | undefined> {
  const isAbandoned = isQuiet(consumer, broker.uptimeMs) && broker.uptimeMs > (consumer.config.ack_wait ?? 0) / 1e6;
  const { after } = await claims.change(job, async (claim) => {
    const isFree = claim
      ? claim.state === 'waiting' || (claim.state === 'retrying' && !(await claims.isHeld(claim)))
      : isAbandoned;
    return isFree ? released('waiting', job, claim) : undefined;
  });
  return after;
}

/** Gives back a job that was claimed for a move, and is still in its place. */
export async function unclaim({ broker, claims }: Supervisor, job: JobRef): Promise<void> {
  if ((await getMessage(broker, broker.names.tierStream(job.stream), { seq: job.seq }))?.time !== job.time) return;
  await claims.change(job, (claim) => (claim?.state === 'waiting' ? released('retrying', job, claim) : undefined));
}

/**
 * Moves those of a stream's messages that nobody runs, and returns the steps that it made. The caller has the stream's
 * gate locked, which claims the jobs that were never handed out. The others are taken through their claims. Parked jobs
 * need neither.
 */
function moveWaiting(
  supervisor: Supervisor,
  { stream, consumers }: { stream: string; consumers: PoolConsumer[] },
  read: () => Promise<StoredMessage[]>,
  planner: Planner,
): Promise<Step[]> {
  const { mover, records, signal } = supervisor;
  return mover.exclusively(async (move) => {
    signal.throwIfAborted();
    const [messages] = await Promise.all([read(), records.catchUp()]);
    const known = await records.index.call('withTickets', messages.map(ticketOf));
    const claimed: JobRef[] = [];
    const load = async (source: StoredMessage, index: number): Promise<Loaded[]> => {
      const [job, record] = [refOf(stream, source), known[index]];
      // A replica that is behind may still have a message that has ended, or has been moved.
      const isStale = record && (!isOpen(record.state) || record.stream !== stream || record.seq !== job.seq);
      const step = isStale ? undefined : planner(job, source, record);
      if (!step) return [];
      const consumer = consumers.find(({ priority }) => priority === job.priority);
      if (
        !consumer ||
        parkingOfSubject(source.subject) ||
        (job.seq > consumer.delivered.stream_seq && (record?.state ?? 'waiting') === 'waiting')
      )
        return [{ step, source }];
      const claim = await claimForMove(supervisor, job, consumer);
      if (!claim) return [];
      claimed.push(job);
      const used =
        step.kind === 'letter'
          ? { failure: { detail: '', ...step.failure, attempt: claim.attempt }, history: failuresOf(record, claim) }
          : { attempts: claim.attempt };
      return [{ step: { ...step, ...used }, source }];
    };
    try {
      return await move((await pMap(messages, load, { concurrency: 64 })).flat());
    } catch (error) {
      if (!signal.aborted) await pMap(claimed, (job) => unclaim(supervisor, job), { concurrency: 64 });
      throw error;
    }
  });
}

/** Moves these jobs of one stream, in their order, under the gate's lock if a worker could be handed one. */
export function moveRecords(
  supervisor: Supervisor,
  stream: string,
  jobs: JobRecord[],
  planner: Planner,
): Promise<Step[]> {
  const { broker, gates } = supervisor;
  const read = async (): Promise<StoredMessage[]> => {
    const found = await getMessages(
      broker,
      broker.names.tierStream(stream),
      jobs.map(({ seq = 0 }) => seq).toSorted((a, b) => a - b),
    );
    return jobs.flatMap(({ seq = 0 }) => found.get(seq) ?? []);
  };
  const move = (consumers: PoolConsumer[]): Promise<Step[]> =>
    moveWaiting(supervisor, { stream, consumers }, read, planner);
  if (jobs.length === 0) return Promise.resolve([]);
  return jobs.every(({ parked }) => parked) ? move([]) : gates.whileLocked(stream, move);
}
