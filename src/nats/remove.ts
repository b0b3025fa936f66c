import pMap from 'p-map';
import type { StoredMessage } from '../job/message.ts';
import { Connection } from './connection.ts';
import { deleteMessage, scan } from './stored.ts';

/** A broker that syncs does so for each deletion, and once for a purge, which pays from this many on. */
export const WORTH_A_PURGE = 16;

type Placed = Pick<StoredMessage, 'subject' | 'seq'>;

/** The sequence through which `subject` has no message but these. */
async function ownThrough(broker: Connection, stream: string, subject: string, seqs: Set<number>): Promise<number> {
  let through = 0;
  for await (const page of scan(broker, stream, { to: Math.max(...seqs), subject })) {
    for (const { seq } of page) {
      if (!seqs.has(seq)) return through;
      through = seq;
    }
  }
  return through;
}

/** Removes those that are the oldest on their subject with one request, and the others one by one. Give it none that awaits its redelivery: a purge has a consumer forget which of those are due. */
export async function removeMessages<Message extends Placed>(
  broker: Connection,
  stream: string,
  messages: readonly Message[],
  onRemoved: (message: Message) => void = () => {},
): Promise<void> {
  for (const [subject, own] of Map.groupBy(messages, (message) => message.subject)) {
    const seqs = own.map(({ seq }) => seq);
    const through = seqs.length < WORTH_A_PURGE ? 0 : await ownThrough(broker, stream, subject, new Set(seqs));
    if (through > 0) await broker.jsm.streams.purge(stream, { filter: subject, seq: through + 1 });
    for (const message of own) if (message.seq <= through) onRemoved(message);
    const remove = async (message: Message): Promise<void> => {
      await deleteMessage(broker, stream, message.seq);
      onRemoved(message);
    };
    await pMap(
      own.filter(({ seq }) => seq > through),
      remove,
      { concurrency: 256 },
    );
  }
}
