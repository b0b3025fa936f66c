import pMap from 'p-map';
import type { Broker } from '../broker/connect.ts';
import { type Cancelled, cancelledKey, locate, type Sighting } from '../broker/locate.ts';
import { giveOrder } from '../broker/orders.ts';
import { floorOf, readProgress } from '../broker/progress.ts';
import type { Revisions } from '../broker/revisions.ts';
import { refOf, runIn, Runs } from '../broker/runs.ts';
import { deleteMessage } from '../broker/stored.ts';
import { journalSeqOf } from '../job/message.ts';
import { priorityOfSubject } from '../job/priority.ts';
import type { AgainInMs } from './notices.ts';

type Live = Extract<Sighting, { message: unknown }>;

const MOST_TRIES = 8;

export interface Cancellation {
  id: string;
  /** What each job under this id was doing when it was cancelled. */
  cancelled: ('unrouted' | 'waiting' | 'running')[];
  /** Whether the farm knows the id at all. */
  known: boolean;
}

function isLive(broker: Broker, sighting: Sighting): sighting is Live {
  return sighting.where === 'unrouted' || (sighting.where === 'stored' && sighting.stream !== broker.names.deadLetters);
}

/** The closed record stops a worker that has the job, whenever it next reaches the broker. */
async function remove(
  broker: Broker,
  { where, stream, message }: Live,
): Promise<Cancellation['cancelled'][number] | undefined> {
  if (where === 'unrouted') {
    await deleteMessage(broker, broker.names.incoming, message.seq);
    return 'unrouted';
  }
  const runs = new Runs(broker);
  const job = refOf(broker.names.streamOf(stream), message);
  for (;;) {
    const { value, revision } = await runs.get(job);
    if (value?.state === 'done') return undefined;
    if (!(await runs.put(runIn('cancelled', job, value), revision))) continue;
    await deleteMessage(broker, stream, job.seq);
    return value?.state === 'running' ? 'running' : 'waiting';
  }
}

/** Cancels the waiting and running jobs that have these ids now. It needs no router and no worker. */
export async function cancelJobs(broker: Broker, revisions: Revisions, ids: string[]): Promise<Cancellation[]> {
  const { historyMs } = (await revisions.active()).rules.farm;
  const { bucket } = new Runs(broker);
  const byId = new Map(ids.map((id) => [id, [] as Sighting[]]));
  for (const sighting of await locate(broker, revisions, new Set(ids))) byId.get(sighting.id)?.push(sighting);
  return pMap(
    [...byId],
    async ([id, sightings]) => {
      const result: Cancellation = { id, cancelled: [], known: sightings.length > 0 };
      const live = sightings.filter((sighting) => isLive(broker, sighting));
      if (live.length === 0) return result;
      const marked = sightings
        .filter((sighting) => sighting.where === 'cancelled' || isLive(broker, sighting))
        .slice(-1000);
      const record: Cancelled = Object.fromEntries(marked.map(({ ticket, stream }) => [ticket, stream]));
      await bucket.put(cancelledKey(id), record, { ttlSeconds: historyMs / 1000 });
      for (const job of live) {
        const was = await remove(broker, job);
        if (!was) continue;
        result.cancelled.push(was);
        broker.publishEvent({
          id,
          ticket: job.ticket,
          priority: priorityOfSubject(job.message.subject),
          stream: broker.names.streamOf(job.stream),
          outcome: 'cancelled',
        });
      }
      return result;
    },
    { concurrency: 32 },
  ).finally(async () => {
    const live = [...byId.values()].flat().filter((sighting) => isLive(broker, sighting));
    for (let start = 0; start < live.length; start += 1000) {
      const tickets = Object.fromEntries(live.slice(start, start + 1000).map(({ ticket, id }) => [ticket, id]));
      await giveOrder(broker, { kind: 'cancel', tickets });
    }
  });
}

/** The router may have had a cancelled job in hand, to forward or to move. This removes the copy that it made. */
export async function cancelCopies(
  broker: Broker,
  revisions: Revisions,
  tickets: Record<string, string>,
  tries: number,
): Promise<AgainInMs> {
  const seqs = Object.keys(tickets).map(journalSeqOf);
  const progress = await readProgress(revisions.bucket);
  for (const sighting of await locate(broker, revisions, new Set(Object.values(tickets)))) {
    if (Object.hasOwn(tickets, sighting.ticket) && isLive(broker, sighting)) await remove(broker, sighting);
  }
  // Progress never passes a job that was the newest and was deleted unread, so the tries are counted.
  const mayStillCome =
    floorOf(progress) < Math.max(...seqs) && (tries < MOST_TRIES || Object.keys(progress?.behind ?? {}).length > 0);
  return mayStillCome ? Math.min(tries * 250, 5000) : undefined;
}
