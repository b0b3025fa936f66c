import {
  EMPTY_BLOCK_BYTES,
  HEADER,
  headerBlock,
  headerLine,
  headerLines,
  type Headers,
  headerValue,
  MAX_HEADER_BYTES,
  toWire,
} from '../job/headers.ts';
import type { Origin } from '../job/lifecycle.ts';
import { acceptedMillisOf, type Addressed, type JobBytes, stampOf, type StoredMessage } from '../job/message.ts';
import type { Names } from '../job/names.ts';
import { type Parking, type Priority, shelfOf } from '../job/priority.ts';
import { Refusal } from '../job/reasons.ts';
import { getMessage } from '../nats/stored.ts';
import type { Accepted, Decision } from '../rules/decide.ts';
import { printable } from '../text/text.ts';
import type { Broker } from './broker.ts';

/** A job on its way into a stream. */
export interface Outgoing extends Addressed {
  /** The broker's name for the stream. */
  readonly stream: string;
  readonly jobId: string;
  readonly incomingSeq: number;
  readonly ticket: string;
  readonly acceptedMs: number;
  readonly route: string | undefined;
  readonly revision: number | undefined;
  /** Set on a replay, and on a job that was sent again after its end. */
  readonly origin: Origin | undefined;
  /** What users are told: the stream's name in routes.yaml, or the reason. */
  readonly destination: string;
  readonly priority: Priority;
  readonly parked: Parking | undefined;
  readonly turn: string | undefined;
  /** Set on a dead letter. */
  readonly refusal: Refusal | undefined;
  /** Parts that do not fit, and must be stored first. */
  readonly overflow: Addressed[] | undefined;
}

/** One job and what is said about it, wherever it goes. */
export interface Parcel {
  job: JobBytes;
  headers: Headers;
  messageId: string;
  jobId: string;
  ticket: string;
  incomingSeq: number;
  route: string | undefined;
  revision: number | undefined;
  origin: Origin | undefined;
  /** The stream that it comes from. */
  from: string;
  /** More header lines. */
  lines: string;
}

/** Where in a tier stream a job goes. */
export type Shelving = Omit<Accepted, 'route'> & { parked?: Parking };

export interface Limits {
  names: Names;
  maxPayload: number;
}

export function fits(lines: string, body: Uint8Array, { maxPayload }: Limits): boolean {
  const headerBytes = lines.length + EMPTY_BLOCK_BYTES;
  return headerBytes <= MAX_HEADER_BYTES && headerBytes + body.length <= maxPayload;
}

/** Each join of two strings costs for every job, so the fixed parts are joined beforehand. */
const BEFORE = {
  messageId: [HEADER.messageId, ': '].join(''),
  jobId: ['\r\n', HEADER.jobId, ': '].join(''),
  route: ['\r\n', HEADER.route, ': '].join(''),
};

function addedLines({ messageId, jobId, route, lines }: Parcel): string {
  const ids = BEFORE.messageId + messageId + BEFORE.jobId + toWire(jobId);
  return `${route === undefined ? ids : ids + BEFORE.route + toWire(route)}\r\n${lines}`;
}

/** A body or headers that do not fit beside the reason go to the overflow stream, and the letter names them. */
export function deadLetter(parcel: Parcel, refusal: Refusal, limits: Limits): Outgoing {
  const { reason, detail } = refusal;
  const { names } = limits;
  const { job, headers, jobId, incomingSeq, messageId, ticket, route } = parcel;
  let lines =
    addedLines(parcel) +
    headerLines({ [HEADER.reason]: reason, [HEADER.detail]: printable(detail), [HEADER.from]: parcel.from });
  let { body } = job;
  const overflow: Addressed[] = [];
  const setAside = (part: 'body' | 'headers', name: string, bytes: Uint8Array): void => {
    const subjects: string[] = [];
    // More than one piece only for a job that was accepted before `max_payload` was lowered.
    for (let at = 0; at === 0 || at < bytes.length; at += limits.maxPayload) {
      const subject = names.overflowPart(at === 0 ? messageId : `${messageId}_${subjects.length}`, part);
      subjects.push(subject);
      overflow.push({ subject, header: '', body: bytes.subarray(at, at + limits.maxPayload) });
    }
    lines += headerLine(name, subjects.join(' '));
  };
  const roomForPointer = ' '.repeat(300);
  if (headers.unreadable === undefined && fits(lines + headers.ownLines + roomForPointer, new Uint8Array(), limits)) {
    lines += headers.ownLines;
  } else {
    setAside('headers', HEADER.headersAt, Buffer.from(job.header, 'latin1'));
  }
  if (!fits(lines, body, limits)) {
    setAside('body', HEADER.bodyAt, body);
    body = new Uint8Array();
  }
  return {
    stream: names.deadLetters,
    subject: names.dead(reason),
    header: headerBlock(lines),
    body,
    jobId,
    incomingSeq,
    ticket,
    acceptedMs: acceptedMillisOf(ticket),
    route,
    revision: parcel.revision,
    origin: parcel.origin,
    destination: reason,
    priority: 'normal',
    parked: undefined,
    turn: undefined,
    refusal,
    overflow,
  };
}

export function tooLarge(job: JobBytes, maxPayload: number): Refusal {
  return new Refusal(
    'too-large',
    `The job has ${job.header.length} bytes of headers and ${job.body.length} of body. With the router's headers it is over ` +
      `the broker's limit of ${maxPayload} bytes (${MAX_HEADER_BYTES} for headers). Send a path instead of the data.`,
  );
}

/** Undefined when the job does not fit with the added headers. */
function tierJob(parcel: Parcel, { stream, priority, turn, parked }: Shelving, limits: Limits): Outgoing | undefined {
  const { names } = limits;
  const { job, jobId, incomingSeq, ticket, route } = parcel;
  const lines =
    addedLines(parcel) + (turn === undefined ? '' : headerLine(HEADER.turn, turn)) + parcel.headers.ownLines;
  if (!fits(lines, job.body, limits)) return undefined;
  const subject = names.jobs(stream, parked ? shelfOf({ priority, parked }) : priority);
  return {
    stream: names.tierStream(stream),
    subject,
    header: headerBlock(lines),
    body: job.body,
    jobId,
    incomingSeq,
    ticket,
    acceptedMs: acceptedMillisOf(ticket),
    route,
    revision: parcel.revision,
    origin: parcel.origin,
    destination: stream,
    priority,
    parked,
    turn,
    refusal: undefined,
    overflow: undefined,
  };
}

export function addressed(parcel: Parcel, outcome: Shelving | Refusal, limits: Limits): Outgoing {
  if (outcome instanceof Refusal) return deadLetter(parcel, outcome, limits);
  return tierJob(parcel, outcome, limits) ?? deadLetter(parcel, tooLarge(parcel.job, limits.maxPayload), limits);
}

function originOf({ header }: JobBytes): Origin {
  const value = (name: string): string | undefined => headerValue(header, name)?.slice(0, 64);
  return { replays: value(HEADER.replays), digest: value(HEADER.digest) };
}

/** What the router sends for a job of the incoming stream. */
export function forwarded(job: StoredMessage, decision: Decision, limits: Limits, revision?: number): Outgoing {
  const ticket = stampOf(job);
  const { route, content, id = ticket } = decision;
  const parcel = {
    job,
    headers: content.headers,
    messageId: ticket,
    jobId: id,
    ticket,
    incomingSeq: job.seq,
    route,
    revision,
    origin: job.header.includes('\r\nRender-') ? originOf(job) : undefined,
    from: limits.names.incoming,
    lines: '',
  };
  const { outcome } = decision;
  return addressed(
    parcel,
    outcome instanceof Refusal || outcome.turn === undefined ? outcome : { ...outcome, parked: 'turn' },
    limits,
  );
}

/** The job in a dead letter, with the parts that were set aside. */
export async function jobInLetter(broker: Broker, letter: StoredMessage): Promise<JobBytes> {
  const part = async (name: string): Promise<Uint8Array | undefined> => {
    const subjects = headerValue(letter.header, name)?.split(' ') ?? [];
    const pieces = await Promise.all(
      subjects.map((subject) => getMessage(broker, broker.names.overflow, { last_by_subj: subject })),
    );
    return pieces.length > 0 && pieces.every((piece) => piece !== undefined)
      ? Buffer.concat(pieces.map(({ body }) => body))
      : undefined;
  };
  const header = await part(HEADER.headersAt);
  return {
    header: header ? Buffer.from(header).toString('latin1') : letter.header,
    body: (await part(HEADER.bodyAt)) ?? letter.body,
  };
}
