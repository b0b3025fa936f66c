import type { Broker } from '../../farm/broker.ts';
import { jobInLetter } from '../../farm/envelope.ts';
import { NotFoundError } from '../../job/errors.ts';
import { HEADER, headerValue, ownHeaders, parseHeaders } from '../../job/headers.ts';
import { acceptedMillisOf, type StoredMessage, ticketOf } from '../../job/message.ts';
import { historyOf } from '../../job/record.ts';
import { getMessage } from '../../nats/stored.ts';
import { decodeText, quote } from '../../text/text.ts';
import { findRecords } from '../ask-lead.ts';
import { type Letter, letterOf } from './letter.ts';

export interface WholeLetter extends Letter {
  attempts: number | undefined;
  exitCode: number | undefined;
  signal: string | undefined;
  stdout: string | undefined;
  stderr: string | undefined;
  history: string[];
  headers: Record<string, string>;
  /** The header block as it came, if it cannot be read. */
  rawHeaders: string | undefined;
  body: Uint8Array;
}

const MOST_EARLIER = 20;

const acceptedAt = (ticket: string): string => new Date(acceptedMillisOf(ticket)).toISOString();

async function wholeLetter(broker: Broker, message: StoredMessage, recorded: string[]): Promise<WholeLetter> {
  const header = (name: string): string | undefined => headerValue(message.header, name);
  const number = (name: string): number | undefined => (header(name) === undefined ? undefined : Number(header(name)));
  const text = (name: string): string | undefined => (JSON.parse(header(name) ?? 'null') as string | null) ?? undefined;
  const letter = letterOf(message);
  const job = await jobInLetter(broker, message);
  const attempts = JSON.parse(header(HEADER.history) ?? '[]') as string[];
  const accepted = `${acceptedAt(ticketOf(message))} accepted`;
  return {
    ...letter,
    attempts: number(HEADER.attempts),
    exitCode: number(HEADER.exitCode),
    signal: header(HEADER.signal),
    stdout: text(HEADER.stdout),
    stderr: text(HEADER.stderr),
    history: [
      letter.route ? `${accepted}, route "${letter.route}"` : accepted,
      ...new Set([...recorded, ...attempts]),
      `${letter.time} dead-lettered from ${letter.from}`,
    ].toSorted(),
    headers: ownHeaders(job.header),
    rawHeaders: parseHeaders(job.header).unreadable === undefined ? undefined : job.header,
    body: job.body,
  };
}

/** The newest dead letter with this id. */
export async function showLetter(broker: Broker, id: string): Promise<WholeLetter> {
  const [records = []] = await findRecords(broker, [id], MOST_EARLIER + 1);
  for (const [index, record] of records.entries()) {
    const message = record.letter
      ? await getMessage(broker, broker.names.deadLetters, { seq: record.letter })
      : undefined;
    if (!message || ticketOf(message) !== record.ticket) continue;
    const earlier = records
      .slice(index + 1)
      .map(({ ticket, state }) => `${acceptedAt(ticket)} an earlier job with this id was accepted, and is ${state}`);
    return wholeLetter(broker, message, [...earlier, ...historyOf(record)]);
  }
  throw new NotFoundError(`There is no dead letter ${quote(id)}. "render-router why" says where a job is.`);
}

export type ShownLetter = Omit<WholeLetter, 'body'> & { body?: string; bodyBase64?: string };

/** With its body as text, or else in base64. */
export function shownLetter({ body, ...letter }: WholeLetter): ShownLetter {
  const bytes = Buffer.from(body);
  return {
    ...letter,
    ...(decodeText(bytes) === undefined ? { bodyBase64: bytes.toString('base64') } : { body: bytes.toString() }),
  };
}
