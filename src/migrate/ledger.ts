import type { Broker } from '../farm/broker.ts';
import { scan, streamInfo } from '../nats/stored.ts';

/**
 * Layout 1's ledger said which job lay at which sequence of a stream. A page is little-endian: the first sequence
 * (float64), then for each message its sequence in the incoming stream (float64) and a hash of its id (uint32).
 */
const PAGE = { prefixBytes: 8, entryBytes: 12 };

export interface LedgerEntry {
  /** The broker's name for it. */
  stream: string;
  seq: number;
  incomingSeq: number;
  /** When its page was written. */
  time: string;
}

export async function readLedger(broker: Broker, visit: (entry: LedgerEntry) => void): Promise<void> {
  const { ledger, namespace } = broker.names;
  const last = (await streamInfo(broker, ledger))?.state.last_seq ?? 0;
  for await (const pages of scan(broker, ledger, { to: last })) {
    for (const { subject, time, body } of pages) {
      const page = Buffer.from(body);
      const stream = subject.slice(`${namespace}.ledger.`.length);
      for (let at = PAGE.prefixBytes, index = 0; at + PAGE.entryBytes <= page.length; at += PAGE.entryBytes)
        visit({ stream, time, seq: page.readDoubleLE(0) + index++, incomingSeq: page.readDoubleLE(at) });
    }
  }
}
