import type { Broker } from '../farm/broker.ts';
import { addressed, deadLetter, fits, jobInLetter, type Limits, type Outgoing } from '../farm/envelope.ts';
import {
  HEADER,
  headerBlock,
  headerLine,
  headerLines,
  headerValue,
  MAX_HEADER_BYTES,
  parseHeaders,
} from '../job/headers.ts';
import {
  acceptedMillisOf,
  type Addressed,
  incomingSeqOf,
  type JobBytes,
  jobIdOf,
  millisOf,
  stampOf,
  type StoredMessage,
  ticketOf,
} from '../job/message.ts';
import type { JobRecord } from '../job/record.ts';
import { readContent } from '../rules/content.ts';
import { type Edit, edited } from '../rules/edit.ts';
import { printable } from '../text/text.ts';
import type { JobRef } from './claims.ts';
import type { Step } from './move-plan.ts';
import type { Loaded } from './sources.ts';

/** What a move writes. */
export type Copy = Addressed & Pick<Outgoing, 'stream'> & Partial<Pick<Outgoing, 'overflow'>>;

function failureLines({ job, failure, history }: Extract<Step, { kind: 'letter' }>): Parameters<typeof headerLines>[0] {
  const oneLine = (text: string | undefined, most: number): string | undefined => text && printable(text, most);
  return {
    [HEADER.priority]: job.priority,
    [HEADER.attempts]: failure?.attempt ?? job.earlierAttempts,
    [HEADER.host]: oneLine(failure?.host, 200),
    [HEADER.exitCode]: failure?.exitCode,
    [HEADER.signal]: oneLine(failure?.signal, 30),
    [HEADER.stdout]: failure?.stdout && JSON.stringify(failure.stdout),
    [HEADER.stderr]: failure?.stderr && JSON.stringify(failure.stderr),
    [HEADER.history]: history?.length ? JSON.stringify(history) : undefined,
  };
}

/** A job of a tier stream as it goes elsewhere, under the same id and ticket. With no `source`, a letter says that it is lost. */
export function copyOf(
  step: Exclude<Step, { kind: 'replay' }>,
  source: JobBytes | undefined,
  messageId: string,
  limits: Limits,
): Outgoing {
  const { job } = step;
  const bytes = source ?? { header: '', body: new Uint8Array() };
  const lines =
    step.kind === 'letter'
      ? { ...failureLines(step), [HEADER.lost]: source ? undefined : 'true' }
      : {
          [HEADER.attempts]: step.attempts || undefined,
          [HEADER.priority]:
            step.isPrioritySet || (!step.isGone && headerValue(bytes.header, HEADER.priority))
              ? step.priority
              : undefined,
        };
  const parcel = {
    job: bytes,
    headers: parseHeaders(bytes.header),
    messageId,
    jobId: job.id,
    ticket: job.ticket,
    incomingSeq: incomingSeqOf(job.ticket),
    route: step.route ?? (step.isGone ? undefined : headerValue(bytes.header, HEADER.route)),
    revision: step.kind === 'queue' ? step.revision : undefined,
    origin: undefined,
    from: job.stream,
    lines: headerLines({ [HEADER.ticket]: job.ticket, ...lines }),
  };
  // A plan that was read back has a plain object for its refusal.
  return step.kind === 'letter' ? deadLetter(parcel, step.refusal, limits) : addressed(parcel, step, limits);
}

/** The copy on condition that its stream ends at `after`, so that no two tries of a write can both be stored. */
export function fenced(copy: Copy, after: number, { maxPayload }: Limits): Copy {
  const header = `${copy.header.slice(0, -2)}${headerLine(HEADER.expectedLast, String(after))}\r\n`;
  // At the very limit of size, the message id alone must do.
  return header.length <= MAX_HEADER_BYTES && header.length + copy.body.length <= maxPayload
    ? { ...copy, header }
    : copy;
}

export const replayIdOf = (letter: Pick<StoredMessage, 'seq' | 'time'>): string => `replay-${stampOf(letter)}`;

/**
 * A dead letter, or a job of the history, as a new submission under its old job id, or why it must stay.
 * The message id derives from the letter alone, so however often it is replayed, it is accepted once.
 */
export async function resubmission(
  broker: Broker,
  letter: StoredMessage,
  edits: readonly Edit[],
  fromHistory?: JobRef,
): Promise<JobBytes | string> {
  if (!fromHistory && headerValue(letter.header, HEADER.lost)) return 'the job itself is lost';
  const job = fromHistory ? letter : await jobInLetter(broker, letter);
  const content = readContent(job);
  if (content.headers.unreadable !== undefined) return 'its headers cannot be read';
  const changed = edited(content, job.body, edits);
  if (!changed) return '--set has no place in it';
  const keptId = edits.some(({ name }) => name === 'id') ? undefined : (fromHistory?.id ?? jobIdOf(letter));
  const added = {
    [HEADER.messageId]: replayIdOf(letter),
    [HEADER.keptId]: keptId,
    [HEADER.replays]: fromHistory?.ticket ?? ticketOf(letter),
  };
  const lines = headerLines(added) + changed.lines;
  if (!fits(lines, changed.body, broker)) return "it is too large for the broker's limit";
  return { header: headerBlock(lines), body: changed.body };
}

/** `newest` is the newest job under the letter's id. */
export function isSubmittedAgain(letter: StoredMessage, newest: JobRecord | undefined): boolean {
  return (
    newest !== undefined &&
    newest.ticket !== ticketOf(letter) &&
    acceptedMillisOf(newest.ticket) >= millisOf(letter.time)
  );
}

export type Copied = Loaded & { copy: Copy };

/** Each with its copy for a stream that ends at `after`. A letter that cannot be replayed is left out. */
export async function withCopies(broker: Broker, jobs: readonly Loaded[], after: number): Promise<Copied[]> {
  const copied: Copied[] = [];
  for (const { step, source } of jobs) {
    const { stream, seq, ticket } = step.job;
    if (step.kind !== 'replay') {
      // An id of its own for each place, since a copy that the broker dropped as a duplicate would break the row.
      const messageId = `${stream}-${seq}-${ticket}-${after + copied.length}`;
      copied.push({ step, source, copy: copyOf(step, source, messageId, broker) });
      continue;
    }
    const bytes = source && (await resubmission(broker, source, step.edits, step.isGone ? step.job : undefined));
    const { incoming, submit } = broker.names;
    if (typeof bytes === 'object') copied.push({ step, source, copy: { ...bytes, stream: incoming, subject: submit } });
  }
  return copied;
}
