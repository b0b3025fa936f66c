import type { Broker } from '../farm/broker.ts';
import { ackSubject, isByClient } from '../farm/topology.ts';
import { millisOf } from '../job/message.ts';
import { recordIn } from '../nats/bucket.ts';
import { scan } from '../nats/stored.ts';
import { printable } from '../text/text.ts';

/** The broker's word that a client has acked or terminated the message at `seq`. */
export interface Advisory {
  seq: number;
  /** When it was captured, and where in the stream that captured it. */
  at: number;
  capturedSeq: number;
  reason?: string;
}

async function* advisories(broker: Broker, stream: string, subject: string, from: number): AsyncGenerator<Advisory[]> {
  for await (const page of scan(broker, stream, { from, to: Number.MAX_SAFE_INTEGER, subject })) {
    yield page.flatMap((message) => {
      const sent = recordIn<{ stream_seq: number; reason?: string }>(message, 'stream_seq');
      return sent
        ? { seq: sent.stream_seq, at: millisOf(message.time), capturedSeq: message.seq, reason: sent.reason }
        : [];
    });
  }
}

/** The acks of a tier stream's jobs that are not yet folded and purged, a page at a time. */
export function acksOf(broker: Broker, brokerStream: string, from = 1): AsyncGenerator<Advisory[]> {
  return advisories(broker, broker.names.acks, ackSubject(brokerStream), from);
}

/** The jobs that a client has deleted with `term()`, and that have no dead letter yet. */
export async function terminationsOf(broker: Broker, brokerStream: string): Promise<Advisory[]> {
  const subject = `$JS.EVENT.ADVISORY.CONSUMER.MSG_TERMINATED.${brokerStream}.*`;
  const pages = await Array.fromAsync(advisories(broker, broker.names.notices, subject, 1));
  return pages.flat().filter(({ reason }) => isByClient(reason));
}

export function termDetail(reason: string | undefined): string {
  return `A client ended it with term()${reason ? `: ${printable(reason, 500)}` : ''}.`;
}
