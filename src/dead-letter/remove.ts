import type { Broker } from '../broker/connect.ts';
import { deleteMessage, getMessage } from '../broker/stored.ts';
import { HEADER, headerValue } from '../job/headers.ts';
import type { StoredMessage } from '../job/message.ts';
import { inParallel } from '../system/async.ts';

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
  for (const subject of new Set(letters.map((letter) => letter.subject))) {
    const own = letters.filter((letter) => letter.subject === subject);
    const [first = 0, last = 0] = [own[0]?.seq, own.at(-1)?.seq];
    const unbroken = page.every(
      (other) => other.subject !== subject || other.seq < first || other.seq > last || wanted.has(other),
    );
    const oldest =
      unbroken && own.length > 1 ? await getMessage(broker, deadLetters, { seq: 1, next_by_subj: subject }) : undefined;
    if (oldest?.seq === first) await broker.jsm.streams.purge(deadLetters, { filter: subject, seq: last + 1 });
    else await inParallel(own, 256, ({ seq }) => deleteMessage(broker, deadLetters, seq));
  }
  const parts = letters.flatMap(({ header }) =>
    [HEADER.bodyAt, HEADER.headersAt].flatMap((name) => headerValue(header, name) ?? []),
  );
  await inParallel(
    parts.filter((part) => !/[*>]/.test(part)),
    16,
    (filter) => broker.jsm.streams.purge(overflow, { filter }),
  );
}
