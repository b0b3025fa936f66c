import type { Broker } from '../broker/connect.ts';
import { jobInLetter } from '../broker/envelope.ts';
import { locate } from '../broker/locate.ts';
import { Revisions } from '../broker/revisions.ts';
import { HEADER, headerValue, ownHeaders, parseHeaders } from '../job/headers.ts';
import { acceptedMillisOf, type StoredMessage, ticketOf } from '../job/message.ts';
import { type Letter, letterOf } from './letter.ts';

export interface WholeLetter extends Letter {
  attempts: number | undefined;
  exitCode: number | undefined;
  signal: string | undefined;
  stderr: string | undefined;
  history: string[];
  headers: Record<string, string>;
  /** The header block as it came, if it cannot be read. */
  rawHeaders: string | undefined;
  body: Uint8Array;
}

async function wholeLetter(broker: Broker, message: StoredMessage, earlier: string[]): Promise<WholeLetter> {
  const header = (name: string): string | undefined => headerValue(message.header, name);
  const number = (name: string): number | undefined => (header(name) === undefined ? undefined : Number(header(name)));
  const letter = letterOf(message);
  const job = await jobInLetter(broker, message);
  const attempts = JSON.parse(header(HEADER.history) ?? '[]') as string[];
  const accepted = `${new Date(acceptedMillisOf(ticketOf(message))).toISOString()} accepted`;
  return {
    ...letter,
    attempts: number(HEADER.attempts),
    exitCode: number(HEADER.exitCode),
    signal: header(HEADER.signal),
    stderr: (JSON.parse(header(HEADER.stderr) ?? 'null') as string | null) ?? undefined,
    history: [
      ...earlier,
      letter.route ? `${accepted}, route "${letter.route}"` : accepted,
      ...attempts,
      `${letter.time} dead-lettered from ${letter.from}`,
    ],
    headers: ownHeaders(job.header),
    rawHeaders: parseHeaders(job.header).unreadable === undefined ? undefined : job.header,
    body: job.body,
  };
}

/** The newest dead letter with this id. */
export async function showLetter(broker: Broker, id: string): Promise<WholeLetter | undefined> {
  const sightings = await locate(broker, new Revisions(broker), new Set([id]));
  const newest = sightings.findLast(({ where, stream }) => where === 'stored' && stream === broker.names.deadLetters);
  if (newest?.where !== 'stored') return undefined;
  const earlier = sightings
    .slice(0, sightings.indexOf(newest))
    .slice(-20)
    .map(
      ({ ticket, stream }) =>
        `${new Date(acceptedMillisOf(ticket)).toISOString()} an earlier job with this id was accepted, and ${stream === broker.names.deadLetters ? 'was dead-lettered' : `went to ${stream}`}`,
    );
  return wholeLetter(broker, newest.message, earlier);
}
