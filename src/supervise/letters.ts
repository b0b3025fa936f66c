import { deadLetter, type Outgoing, type Parcel } from '../broker/envelope.ts';
import { moveJobs } from '../broker/move.ts';
import { noteMovedIn } from '../broker/moved-in.ts';
import { type JobRef, refOf, type Run } from '../broker/runs.ts';
import { streamInfo } from '../broker/stored.ts';
import type { Ending } from '../job/events.ts';
import type { Failure, FailureReport } from '../job/failure.ts';
import { HEADER, headerLines, headerValue, parseHeaders } from '../job/headers.ts';
import { journalSeqOf, type StoredMessage } from '../job/message.ts';
import { Refusal } from '../job/reasons.ts';
import { printable } from '../job/text.ts';
import type { Supervisor } from './supervisor.ts';

/** A job of a tier stream, ready to go elsewhere under the same job id and ticket. */
export function parcelOf(
  job: JobRef,
  message: Pick<StoredMessage, 'header' | 'body'>,
  lines: Parameters<typeof headerLines>[0] = {},
): Parcel {
  return {
    job: message,
    headers: parseHeaders(message.header),
    messageId: `${job.stream}-${job.seq}-${job.ticket}`,
    jobId: job.id,
    ticket: job.ticket,
    journalSeq: journalSeqOf(job.ticket),
    route: headerValue(message.header, HEADER.route),
    from: job.stream,
    lines: headerLines({ [HEADER.ticket]: job.ticket, ...lines }),
  };
}

export function deadLetterFor(
  { broker }: Supervisor,
  job: JobRef,
  message: Pick<StoredMessage, 'header' | 'body'>,
  report: FailureReport,
  { run, isLost }: { run?: Run; isLost?: boolean } = {},
): Outgoing {
  const oneLine = (text: string | undefined, most: number): string | undefined => text && printable(text, most);
  const parcel = parcelOf(job, message, {
    [HEADER.priority]: job.priority,
    [HEADER.attempts]: report.attempt ?? run?.attempt ?? job.earlierAttempts,
    [HEADER.host]: oneLine(report.host ?? run?.host, 200),
    [HEADER.exitCode]: report.exitCode,
    [HEADER.signal]: oneLine(report.signal, 30),
    [HEADER.stderr]: report.stderr && JSON.stringify(report.stderr),
    [HEADER.history]: run?.history.length ? JSON.stringify(run.history) : undefined,
    [HEADER.lost]: isLost ? 'true' : undefined,
  });
  return deadLetter(parcel, new Refusal(report.reason, report.detail), broker);
}

/** Marks where these copies will begin in each tier stream. `noted` has the subjects that this move has marked. */
export async function noteArrivals(
  { broker }: Supervisor,
  copies: Outgoing[],
  noted = new Set<string>(),
): Promise<void> {
  for (const { stream, subject, reason } of copies) {
    if (noted.has(subject) || reason) continue;
    noted.add(subject);
    const state = (await streamInfo(broker, stream))?.state;
    if (state?.messages) await noteMovedIn(broker, stream, state.last_seq + 1);
  }
}

/** Counts and publishes the end of a job whose dead letter is confirmed. */
export function reportEnd(
  supervisor: Supervisor,
  job: JobRef,
  { reason }: Outgoing,
  failure?: Failure,
  ending?: Ending,
): void {
  if (!reason) return;
  supervisor.onDeadLettered(reason);
  const { id, ticket, stream, priority } = job;
  const { attempt, host, detail, waitedMs, ranMs } = failure ?? {};
  supervisor.broker.publishEvent({
    id,
    ticket,
    stream,
    priority,
    outcome: ending ?? reason,
    attempt,
    host,
    detail,
    waitedMs,
    ranMs,
  });
}

/** Moves a job that its record, or its worker, has already claimed. */
export async function deadLetterJob(
  supervisor: Supervisor,
  stream: string,
  message: StoredMessage,
  report: FailureReport,
  run: Run,
): Promise<void> {
  const job = refOf(stream, message);
  const copy = deadLetterFor(supervisor, job, message, report, { run });
  await moveJobs(supervisor, supervisor.broker.names.tierStream(stream), [{ source: message, copy }], () =>
    reportEnd(supervisor, job, copy, report),
  );
  await supervisor.runs.put({ ...run, state: 'moving' });
}
