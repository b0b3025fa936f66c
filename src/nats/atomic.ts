import { nuid } from '@nats-io/transport-node';
import { headerBlock, MAX_HEADER_BYTES } from '../job/headers.ts';
import type { JobBytes } from '../job/message.ts';
import { Connection } from './connection.ts';
import { publishBytes } from './wire.ts';

/**
 * A lone server that syncs does so once for each message, and a few times for a whole atomic batch (ADR-50). Under
 * `least` messages, those few cost more.
 */
export const ATOMIC = { least: 20, most: 1000, bytes: 4 * 1024 * 1024 };

/** More than the three headers below. */
const ADDED_BYTES = 128;

/** How many of the first messages suit one atomic batch. 0 when they are better sent as they are. */
export function atomicCount(messages: Iterable<JobBytes>, maxPayload: number): number {
  let [count, bytes] = [0, 0];
  for (const { header, body } of messages) {
    const size = header.length + body.length + ADDED_BYTES;
    if (size > maxPayload || header.length + ADDED_BYTES > MAX_HEADER_BYTES || (bytes += size) > ATOMIC.bytes) break;
    if (++count === ATOMIC.most) break;
  }
  return count < ATOMIC.least ? 0 : count;
}

/** They are stored in a row, or not at all. The one answer, on `reply`, has the last one's sequence. */
export function sendAtomically<Message extends JobBytes>(
  { nc }: Connection,
  messages: readonly Message[],
  subjectOf: (message: Message) => string,
  reply: string,
): void {
  const start = ['Nats-Batch-Id:', nuid.next().slice(-8), '\r\nNats-Batch-Sequence:'].join('');
  let number = 0;
  for (const message of messages) {
    const isLast = ++number === messages.length;
    const lines = `${start}${number}${isLast ? '\r\nNats-Batch-Commit:1' : ''}\r\n`;
    const header = message.header === '' ? headerBlock(lines) : `${message.header.slice(0, -2)}${lines}\r\n`;
    publishBytes(nc, subjectOf(message), { header, body: message.body }, isLast ? reply : undefined);
  }
}
