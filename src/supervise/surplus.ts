import pMap from 'p-map';
import type { Broker } from '../farm/broker.ts';
import { type StoredMessage, ticketOf } from '../job/message.ts';
import { isOpen, isQueued, type JobRecord } from '../job/record.ts';
import { deleteMessage, getMessage, scan } from '../nats/stored.ts';
import { sightingOf } from '../records/events.ts';
import type { Supervisor } from './supervisor.ts';

/** Whether the job has ended or moved on, so that this message is only a copy that came back. */
async function isLeftOver(broker: Broker, record: JobRecord, stream: string, seq: number): Promise<boolean> {
  if (!isQueued(record)) return record.state !== 'lost' && !isOpen(record.state);
  if (record.stream === stream && record.seq === seq) return false;
  const other = await getMessage(broker, broker.names.tierStream(record.stream), { seq: record.seq });
  return other !== undefined && ticketOf(other) === record.ticket;
}

/**
 * Reads a stream that has more jobs than the records say. Those that have ended or moved on are removed, and the others
 * get their records back. Returns how many there were.
 */
export async function sortOut({ broker, records, writer, mover }: Supervisor, stream: string): Promise<number> {
  const source = broker.names.tierStream(stream);
  let found = 0;
  for await (const page of scan(broker, source, { to: writer.to(source).tail?.seq ?? 0 })) {
    await mover.exclusively(async () => {
      await records.catchUp();
      const known = await records.index.call('withTickets', page.map(ticketOf));
      const sortOne = async (message: StoredMessage, index: number): Promise<void> => {
        const [{ seq }, record] = [message, known[index]];
        if (record?.stored && record.stream === stream && record.seq === seq) return;
        if ((await getMessage(broker, source, { seq }))?.time !== message.time) return;
        found++;
        if (record && (await isLeftOver(broker, record, stream, seq))) await deleteMessage(broker, source, seq);
        else writer.events.add(sightingOf(broker.names, source, message));
      };
      await pMap(page, sortOne, { concurrency: 64 });
      await writer.events.flush();
    });
  }
  return found;
}
