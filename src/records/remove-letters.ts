import pMap from 'p-map';
import type { Broker } from '../farm/broker.ts';
import { HEADER, headerValue } from '../job/headers.ts';
import type { StoredMessage } from '../job/message.ts';
import { deleteMessage, scan } from '../nats/stored.ts';

async function areOldest(broker: Broker, subject: string, letters: readonly StoredMessage[]): Promise<boolean> {
  const wanted = new Set(letters.map(({ seq }) => seq));
  for await (const page of scan(broker, broker.names.deadLetters, { to: letters.at(-1)?.seq ?? 0, subject }))
    if (!page.every(({ seq }) => wanted.has(seq))) return false;
  return true;
}

/**
 * Removes dead letters, which are in rising order, and the parts that they set aside. Where they are the oldest of
 * their reason, one request removes them together.
 */
export async function removeLetters(broker: Broker, letters: readonly StoredMessage[]): Promise<void> {
  const { deadLetters, overflow } = broker.names;
  for (const [subject, own] of Map.groupBy(letters, (letter) => letter.subject)) {
    const last = own.at(-1)?.seq ?? 0;
    if (own.length > 16 && (await areOldest(broker, subject, own)))
      await broker.jsm.streams.purge(deadLetters, { filter: subject, seq: last + 1 });
    else await pMap(own, ({ seq }) => deleteMessage(broker, deadLetters, seq), { concurrency: 256 });
  }
  const parts = letters.flatMap(({ header }) =>
    [HEADER.bodyAt, HEADER.headersAt].flatMap((name) => headerValue(header, name)?.split(' ') ?? []),
  );
  await pMap(
    parts.filter((part) => !/[*>]/.test(part)),
    (filter) => broker.jsm.streams.purge(overflow, { filter }),
    { concurrency: 16 },
  );
}
