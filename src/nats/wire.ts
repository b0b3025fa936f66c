import { type Msg, MsgHdrsImpl, type NatsConnection } from '@nats-io/transport-node';
import type { JobBytes, StoredMessage } from '../job/message.ts';
import { tokenStart } from '../job/subject.ts';
import { digitsAt } from '../text/text.ts';

/**
 * The client's header class throws on some blocks that the broker accepts, rewrites bytes that are not UTF-8, and
 * takes quadratic time on many keys. So header blocks go in and out as bytes. test/integration/wire.test.ts pins
 * what this needs of the client: a message's `size()`, and its headers lying just before its `data`.
 */
class EncodedHeaders extends MsgHdrsImpl {
  block = '';

  override encode(): Uint8Array {
    return Buffer.from(this.block, 'latin1');
  }
}

// `publish` encodes at once, so one object serves every message.
const encoded = new EncodedHeaders();

export function publishBytes(nc: NatsConnection, subject: string, message: JobBytes, reply?: string): void {
  encoded.block = message.header;
  nc.publish(subject, message.body, { reply, headers: message.header === '' ? undefined : encoded });
}

/** Subject, reply, headers and body together, as the broker counts them against a pull's `max_bytes`. */
export function sizeOf(message: Msg): number {
  return (message as Msg & { size(): number }).size();
}

export function bytesOf(message: Msg, subjectBytes = Buffer.byteLength(message.subject)): JobBytes {
  const body = message.data;
  const length = sizeOf(message) - subjectBytes - (message.reply?.length ?? 0) - body.length;
  return {
    body,
    header: length > 0 ? Buffer.from(body.buffer, body.byteOffset - length, length).toString('latin1') : '',
  };
}

export function pullSubject({ api }: { api: string }, stream: string, consumer: string): string {
  return `${api}.CONSUMER.MSG.NEXT.${stream}.${consumer}`;
}

/** The code of a status message, such as 404 for a pull that found nothing. */
export function statusOf(header: string): number {
  return Number(/^NATS\/1\.0 (\d{3})/.exec(header)?.[1]);
}

export interface Delivery extends StoredMessage {
  /** Where acks go: `$JS.ACK.….<deliveries>.<seq>.<consumer seq>.<time>.<pending>`. */
  readonly reply: string;
  readonly consumerSeq: number;
  /** Messages that wait behind it. */
  readonly pending: number;
}

export function deliveryOf(message: Msg, reply: string): Delivery {
  const { subject } = message;
  const { header, body } = bytesOf(message, Buffer.byteLength(subject));
  const pending = tokenStart(reply, reply.length);
  const time = tokenStart(reply, pending - 1);
  const consumerSeq = tokenStart(reply, time - 1);
  return {
    subject,
    header,
    body,
    reply,
    seq: digitsAt(reply, tokenStart(reply, consumerSeq - 1), consumerSeq - 1),
    consumerSeq: digitsAt(reply, consumerSeq, time - 1),
    time: reply.slice(time, pending - 1),
    pending: digitsAt(reply, pending, reply.length),
  };
}

function numberFromEnd(reply: string, tokens: number): number {
  let end = reply.length;
  for (let token = 0; token < tokens; token++) end = tokenStart(reply, end) - 1;
  return digitsAt(reply, tokenStart(reply, end), end);
}

/** How often the broker has handed out this message, this time included. */
export const deliveriesOf = ({ reply }: Pick<Delivery, 'reply'>): number => numberFromEnd(reply, 4);

export const consumerSeqOf = ({ reply }: Pick<Delivery, 'reply'>): number => numberFromEnd(reply, 2);
