/** What the events stream holds. A message is `{ events, checkpoint? }`. */
import type { Outgoing } from '../farm/envelope.ts';
import { OUTPUT_CHARACTERS } from '../job/failure.ts';
import { HEADER, headerValue } from '../job/headers.ts';
import type { Cause, RecordEvent } from '../job/lifecycle.ts';
import { jobIdOf, type StoredMessage, ticketOf } from '../job/message.ts';
import type { Names } from '../job/names.ts';
import { parkingOfSubject, type Priority, priorityOfSubject } from '../job/priority.ts';
import { isReason, REASONS } from '../job/reasons.ts';
import { asFraction, type Attempt, type JobRecord, RESULT_BYTES } from '../job/record.ts';
import { lastToken } from '../job/subject.ts';
import { decodeText, printable } from '../text/text.ts';

/** A job of a run of `routed`: ticket, id, priority, route and revision. */
type Routed = [string, string, Priority, string | undefined, number | undefined];
/** A job of `finished`: ticket, id, sequence, start and length. */
export type Finished = [string, string, number, number, number];

/** What concerns a stream, or names a job only by its place. */
export type StreamEvent =
  | { kind: 'acks'; stream: string; seqs: number[] }
  /** The stream no longer has what lay past `after`. */
  | { kind: 'cut'; stream: string; after: number; wasDeleted: boolean }
  /** A whole record, as it was after the event `last`, so that its earlier events can be trimmed. */
  | { kind: 'snapshot'; record: JobRecord; last: number };

/** The two that nearly every job has come in a short form. */
export type StoredEvent =
  | RecordEvent
  | StreamEvent
  | { kind: 'routed'; stream: string; first: number; jobs: Routed[] }
  | { kind: 'finished'; host: string; jobs: Finished[] };

const text = (value: unknown, most: number): string | undefined =>
  typeof value === 'string' ? value.slice(0, most) : undefined;
const number = (value: unknown): number | undefined =>
  typeof value === 'number' && Math.abs(value) < 1e15 ? value : undefined;

const checkedResult = (result: unknown): unknown =>
  result === undefined || JSON.stringify(result).length > RESULT_BYTES ? undefined : result;

function checkedAttempt(sent: Attempt): Attempt {
  return {
    attempt: number(sent.attempt) ?? 1,
    host: text(sent.host, 200),
    startedAt: number(sent.startedAt) ?? 0,
    endedAt: number(sent.endedAt),
    outcome: (['done', 'failed', 'lapsed', 'handed-back'] as const).find((known) => known === sent.outcome),
    detail: text(sent.detail, 1000),
    exitCode: number(sent.exitCode),
    signal: text(sent.signal, 30),
    output: text(sent.output, OUTPUT_CHARACTERS * 2 + 2),
  };
}

/** A pool may speak only of attempts in its own stream, and nothing in its message is taken on trust. */
function* poolEvents(event: StoredEvent, stream: string): Generator<RecordEvent, void, void> {
  if (event.kind === 'finished') {
    for (const [ticket, id, seq, startedAt, ranMs] of event.jobs) {
      const attempt = checkedAttempt({
        attempt: 1,
        host: event.host,
        startedAt,
        endedAt: startedAt + ranMs,
        outcome: 'done',
      });
      yield { kind: 'ended', ticket: String(ticket), id, stream, seq: Number(seq), state: 'done', attempt };
    }
  } else if (event.kind === 'started' || event.kind === 'ended') {
    const job = { ticket: String(event.ticket), id: event.id, stream, seq: Number(event.seq) };
    if (event.kind === 'started')
      return yield {
        ...job,
        kind: 'started',
        attempt: checkedAttempt(event.attempt),
        progress: asFraction(event.progress),
      };
    yield {
      ...job,
      kind: 'ended',
      state: event.state === 'done' || event.state === 'dead' ? event.state : 'retrying',
      attempt: event.attempt && checkedAttempt(event.attempt),
      retryAt: number(event.retryAt),
      reason: REASONS.find((known) => known === event.reason),
      detail: text(event.detail, 1000),
      result: checkedResult(event.result),
    };
  }
}

function* farmEvents(event: StoredEvent): Generator<RecordEvent | StreamEvent> {
  if (event.kind === 'routed') {
    const { stream, first } = event;
    for (const [index, [ticket, id, priority, route, revision]] of event.jobs.entries())
      yield {
        kind: 'placed',
        cause: 'routed',
        ticket,
        id,
        stream,
        seq: first + index,
        priority,
        route: route ?? undefined,
        revision: revision ?? undefined,
      };
  } else if (event.kind !== 'finished') yield event;
}

export function eventsIn(message: Pick<StoredMessage, 'subject' | 'body'>): (RecordEvent | StreamEvent)[] {
  const pool = /\.record\.pool\.(.+)/.exec(message.subject)?.[1];
  try {
    const { events } = JSON.parse(decodeText(message.body) ?? '') as { events: StoredEvent[] };
    return events.flatMap((event) => [...(pool === undefined ? farmEvents(event) : poolEvents(event, pool))]);
  } catch {
    // A client can have the broker send an answer of its own here, and one bad message must not stop the fold.
    return [];
  }
}

/** The event for a copy that is confirmed at `seq`. */
export function arrivalOf(job: Outgoing, seq: number, cause: Cause): RecordEvent {
  const { jobId: id, ticket, route, revision, origin, refusal, destination: stream, priority, parked, turn } = job;
  const known = { id, ticket, route, revision, ...origin };
  return refusal
    ? { kind: 'dead-lettered', ...known, letter: seq, reason: refusal.reason, detail: printable(refusal.detail) }
    : { kind: 'placed', ...known, stream, seq, priority, parked, turn, cause };
}

/** The event for a job that lies in a tier stream or the dead-letter stream, by its headers. */
export function sightingOf(names: Names, brokerStream: string, message: StoredMessage): RecordEvent {
  const header = (name: string): string | undefined => headerValue(message.header, name);
  const known = { id: jobIdOf(message), ticket: ticketOf(message), route: header(HEADER.route) };
  if (brokerStream !== names.deadLetters) {
    const place = { stream: names.streamOf(brokerStream), seq: message.seq };
    return {
      kind: 'placed',
      cause: 'found',
      ...known,
      ...place,
      priority: priorityOfSubject(message.subject),
      parked: parkingOfSubject(message.subject),
      turn: header(HEADER.turn),
    };
  }
  const [reason, from] = [lastToken(message.subject), header(HEADER.from)];
  return {
    kind: 'dead-lettered',
    ...known,
    letter: message.seq,
    reason: isReason(reason) ? reason : 'failed',
    detail: header(HEADER.detail) ?? '',
    stream: from === names.incoming ? undefined : from,
  };
}
