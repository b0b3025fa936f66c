import pMap from 'p-map';
import type { Broker } from '../farm/broker.ts';
import { HEADER, headerValue } from '../job/headers.ts';
import type { StoredMessage } from '../job/message.ts';
import { removeMessages } from '../nats/remove.ts';

/** Removes dead letters, and the parts that they set aside. */
export async function removeLetters(broker: Broker, letters: readonly StoredMessage[]): Promise<void> {
  const { deadLetters, overflow } = broker.names;
  await removeMessages(broker, deadLetters, letters);
  const parts = letters.flatMap(({ header }) =>
    [HEADER.bodyAt, HEADER.headersAt].flatMap((name) => headerValue(header, name)?.split(' ') ?? []),
  );
  await pMap(
    parts.filter((part) => !/[*>]/.test(part)),
    (filter) => broker.jsm.streams.purge(overflow, { filter }),
    { concurrency: 16 },
  );
}
