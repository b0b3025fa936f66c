import pMap from 'p-map';
import type { Broker } from '../broker/connect.ts';
import { deleteMessage, getMessage } from '../broker/stored.ts';
import { HEADER, headerValue } from '../job/headers.ts';
import type { StoredMessage } from '../job/message.ts';

/**
 * Removes dead letters, and the parts that they set aside. `page` is an unbroken read of the stream that holds them
 * all. Where they are the oldest of their reason, one request removes them together.
 */
export async function removeLetters(
  broker: Broker,
  letters: readonly StoredMessage[],
  page: readonly StoredMessage[],
): Promise<void> {
  const { deadLetters, overflow } = broker.names;
  const wanted = new Set(letters);
  for (const [subject, own] of Map.groupBy(letters, (letter) => letter.subject)) {
    const [first = 0, last = 0] = [own[0]?.seq, own.at(-1)?.seq];
    const unbroken = page.every(
      (other) => other.subject !== subject || other.seq < first || other.seq > last || wanted.has(other),
    );
    const oldest =
      unbroken && own.length > 1 ? await getMessage(broker, deadLetters, { seq: 1, next_by_subj: subject }) : undefined;
    if (oldest?.seq === first) await broker.jsm.streams.purge(deadLetters, { filter: subject, seq: last + 1 });
    else await pMap(own, ({ seq }) => deleteMessage(broker, deadLetters, seq), { concurrency: 256 });
  }
  const parts = letters.flatMap(({ header }) =>
    [HEADER.bodyAt, HEADER.headersAt].flatMap((name) => headerValue(header, name) ?? []),
  );
  await pMap(
    parts.filter((part) => !/[*>]/.test(part)),
    (filter) => broker.jsm.streams.purge(overflow, { filter }),
    { concurrency: 16 },
  );
}
