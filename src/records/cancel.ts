import pMap from 'p-map';
import type { Broker } from '../farm/broker.ts';
import type { PoolConsumer } from '../farm/pool.ts';
import type { Place } from '../job/lifecycle.ts';
import { ticketOf } from '../job/message.ts';
import { isOpen, isQueued, type JobRecord } from '../job/record.ts';
import { explained, isStorageFull } from '../nats/errors.ts';
import { removeMessages } from '../nats/remove.ts';
import { deleteMessage, getMessage, getMessages } from '../nats/stored.ts';
import { Claims, refOf, released } from './claims.ts';
import type { EventLog } from './event-log.ts';

export interface Cancellation {
  id: string;
  /** What each job under this id was doing when it was cancelled. Only a `running` one may have started, or yet start. */
  cancelled: ('unrouted' | 'waiting' | 'held' | 'running' | 'lost')[];
  /** Whether the farm knows the id at all. */
  known: boolean;
}

type Was = Cancellation['cancelled'][number];

export interface CancelParts {
  broker: Broker;
  events: EventLog;
  /** Each id's records. */
  find(ids: string[]): Promise<JobRecord[][]>;
  /** Once this resolves, each of these jobs is either in its stream and on record, or is gone from the incoming stream and never forwarded. */
  withdraw(unrouted: JobRecord[]): Promise<void>;
  /** Runs `task` while the stream hands out no job. */
  withGateLocked: (stream: string, task: (consumers: PoolConsumer[]) => Promise<void>) => Promise<void>;
}

/** While the gate is locked, whether no worker has the job or can get it. */
function isUntouched({ parked, seq, state, priority }: JobRecord & Place, consumers: PoolConsumer[]): boolean {
  const handedOut = consumers.find((consumer) => consumer.priority === priority)?.delivered.stream_seq ?? Infinity;
  return parked !== undefined || (seq > handedOut && state === 'waiting');
}

async function removeUntouched(
  broker: Broker,
  stream: string,
  records: (JobRecord & Place)[],
  onRemoved: (record: JobRecord) => void,
): Promise<void> {
  const source = broker.names.tierStream(stream);
  const found = await getMessages(
    broker,
    source,
    records.map(({ seq }) => seq).toSorted((a, b) => a - b),
  );
  const there = records.flatMap((record) => {
    const message = found.get(record.seq);
    return message && ticketOf(message) === record.ticket ? { record, ...message } : [];
  });
  await removeMessages(broker, source, there, ({ record }) => onRemoved(record));
}

/** Undefined when it has ended meanwhile. */
async function removeHandedOut(broker: Broker, record: JobRecord & Place): Promise<Was | undefined> {
  const source = broker.names.tierStream(record.stream);
  const message = await getMessage(broker, source, { seq: record.seq });
  if (!message || ticketOf(message) !== record.ticket) return undefined;
  const job = refOf(record.stream, message);
  // The closed claim stops a worker that has the job, whenever it next reaches the broker.
  const { before, after } = await new Claims(broker).change(job, (claim) =>
    claim?.state === 'done' || claim?.state === 'dead' ? undefined : released('cancelled', job, claim),
  );
  if (!after) return undefined;
  // With no claim, it has just started or a plain client has it.
  const was = !before || before.state === 'running' || before.lapsed ? 'running' : 'waiting';
  return (await deleteMessage(broker, source, job.seq)) ? was : undefined;
}

/**
 * Cancels the open and lost jobs that have these ids now, or of those only `tickets`. The intent is recorded before a
 * job is removed, and the end after that, so an interruption leaves it neither lost nor running under a record that says cancelled.
 */
export async function cancelJobs(parts: CancelParts, ids: string[], tickets?: Set<string>): Promise<Cancellation[]> {
  const { broker, events } = parts;
  const first = await parts.find(ids);
  const chosen = tickets ?? new Set(first.flat().map(({ ticket }) => ticket));
  const cancellable = (found: JobRecord[][]): JobRecord[] =>
    found
      .flat()
      .filter(
        ({ ticket, state, superseded }) => chosen.has(ticket) && (isOpen(state) || (state === 'lost' && !superseded)),
      );
  let records = cancellable(first);
  const unrouted = records.filter(({ seq }) => seq === undefined);
  if (unrouted.length > 0) {
    await parts.withdraw(unrouted);
    const now = new Map((await parts.find(ids)).flat().map((record) => [record.ticket, record]));
    const isForwarded = (record?: JobRecord): boolean => (record?.seq ?? record?.letter) !== undefined;
    records = records.flatMap((record) => {
      const latest = now.get(record.ticket);
      return latest && isForwarded(latest) ? cancellable([[latest]]) : record;
    });
  }

  const results = new Map(
    ids.map((id, index): [string, Cancellation] => [
      id.normalize(),
      { id, cancelled: [], known: !!first[index]?.length },
    ]),
  );
  const note = ({ id, ticket, stream, seq, priority }: JobRecord, was: Was | undefined): void => {
    if (!was) return;
    results.get(id.normalize())?.cancelled.push(was);
    events.add({ kind: 'cancelled', id, ticket, stream, seq });
    broker.announceOutcome({ id, ticket, priority, stream: stream ?? broker.names.incoming, outcome: 'cancelled' });
  };
  try {
    for (const record of records.filter(({ stored }) => !stored))
      note(record, record.state === 'lost' ? 'lost' : 'unrouted');
    for (const [stream, own] of Map.groupBy(records.filter(isQueued), (record) => record.stream)) {
      await parts.withGateLocked(stream, async (consumers) => {
        for (const { id, ticket } of own) events.add({ kind: 'cancelling', id, ticket });
        await events.tryFlush();
        const { untouched = [], taken = [] } = Object.groupBy(own, (record) =>
          isUntouched(record, consumers) ? 'untouched' : 'taken',
        );
        await pMap(taken, async (record) => note(record, await removeHandedOut(broker, record)), { concurrency: 64 });
        await removeUntouched(broker, stream, untouched, (record) =>
          note(record, record.parked === 'held' ? 'held' : 'waiting'),
        );
      });
    }
  } finally {
    // On a full store the events wait for room, which the removals have made or will make.
    await events
      .flush()
      .catch((error: unknown) => (isStorageFull(error) ? undefined : Promise.reject(explained(error))));
  }
  return ids.flatMap((id) => results.get(id.normalize()) ?? []);
}
