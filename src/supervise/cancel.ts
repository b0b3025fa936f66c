import pMap from 'p-map';
import { floorOf } from '../farm/checkpoint.ts';
import { incomingSeqOf } from '../job/message.ts';
import type { JobRecord } from '../job/record.ts';
import { ifPresent } from '../nats/errors.ts';
import { deleteMessage } from '../nats/stored.ts';
import { cancelJobs, type Cancellation, type CancelParts } from '../records/cancel.ts';
import type { Supervisor } from './supervisor.ts';

/** Keeps jobs from their lanes, waits for the writes that may have them, and removes those that were not written. */
async function withdraw(supervisor: Supervisor, unrouted: JobRecord[]): Promise<void> {
  const { broker, writer, records } = supervisor;
  const destinationOf = ({ stream }: JobRecord): string =>
    stream ? broker.names.tierStream(stream) : broker.names.deadLetters;
  for (const { ticket } of unrouted) writer.withdrawn.add(ticket);
  for (const stream of new Set(unrouted.map(destinationOf))) {
    const destination = writer.to(stream);
    await destination.exclusively(() => ifPresent(destination.align()));
  }
  await records.catchUp();
  const now = await records.index.call(
    'withTickets',
    unrouted.map(({ ticket }) => ticket),
  );
  const remove = async (record: JobRecord, index: number): Promise<void> => {
    const seq = incomingSeqOf(record.ticket);
    if ((now[index]?.seq ?? now[index]?.letter) !== undefined) return;
    if ((await deleteMessage(broker, broker.names.incoming, seq)) && !now[index])
      supervisor.discount(destinationOf(record), seq);
  };
  await pMap(unrouted, remove, { concurrency: 64 });
}

/** Cancels jobs while none is being moved, so that each is found where it is. */
export function cancelAsLead(supervisor: Supervisor, ids: string[], tickets?: Set<string>): Promise<Cancellation[]> {
  const { broker, writer, records, mover, gates } = supervisor;
  const parts: CancelParts = {
    broker,
    events: writer.events,
    find: (wanted) => records.find(wanted),
    withdraw: (unrouted) => withdraw(supervisor, unrouted),
    withGateLocked: (stream, task) => gates.whileLocked(stream, task),
  };
  return mover.exclusively(() => cancelJobs(parts, ids, tickets));
}

/** Forgets the withdrawn jobs that routing has passed. */
export function forgetWithdrawn(supervisor: Supervisor): void {
  const { withdrawn } = supervisor.writer;
  const floor = withdrawn.size > 0 ? floorOf(supervisor.checkpoint()) : 0;
  for (const ticket of withdrawn) if (incomingSeqOf(ticket) <= floor) withdrawn.delete(ticket);
}
