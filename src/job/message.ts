import { HEADER, headerValue } from './headers.ts';
import { digitsAt } from '../text/text.ts';

/** A job as a submitter sent it. */
export interface JobBytes {
  /** The header block, or '' for none. */
  readonly header: string;
  readonly body: Uint8Array;
}

export interface Addressed extends JobBytes {
  readonly subject: string;
}

export interface StoredMessage extends Addressed {
  readonly seq: number;
  /** When the broker stored it, in nanoseconds since 1970. Digits, since a double would round it. */
  readonly time: string;
}

/** Names one stored message for good: a recreated stream reuses sequence numbers, but not with the same times. */
export function stampOf(message: Pick<StoredMessage, 'seq' | 'time'>): string {
  return `${message.seq}-${message.time}`;
}

const STAMP = /^\d+-\d{10,}$/;

/** A job's ticket is its stamp in the incoming stream. It stays with the job through every move. */
export function ticketOf(message: Pick<StoredMessage, 'header' | 'time'>): string {
  const ticket = headerValue(message.header, HEADER.ticket) ?? headerValue(message.header, HEADER.messageId);
  return ticket !== undefined && STAMP.test(ticket) ? ticket : `0-${message.time}`;
}

export function jobIdOf(message: StoredMessage): string {
  return headerValue(message.header, HEADER.jobId) ?? stampOf(message);
}

export function incomingSeqOf(ticket: string): number {
  return Number.parseInt(ticket, 10);
}

/** The digits of a time that are finer than a millisecond. */
const NANOS_DIGITS = 6;

export function millisOf(time: string): number {
  return digitsAt(time, 0, time.length - NANOS_DIGITS);
}

export function acceptedMillisOf(ticket: string): number {
  return digitsAt(ticket, ticket.indexOf('-') + 1, ticket.length - NANOS_DIGITS);
}
