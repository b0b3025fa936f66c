import type { Broker } from '../farm/broker.ts';
import type { FailureReport } from '../job/failure.ts';
import { attemptLine, type JobRecord } from '../job/record.ts';
import { type Claim, eventAbout, type JobRef, refOfGone, released } from '../records/claims.ts';
import { letterStep, type Step } from '../records/move-plan.ts';
import { AGAIN_IN_MS, type AgainInMs } from './notices.ts';
import type { Supervisor } from './supervisor.ts';

const HISTORY_LINES = 10;
const OUT_OF_REACH = new Set<Claim['state']>(['done', 'cancelled', 'dead', 'waiting']);

/** A line for each of the last attempts that went wrong. The claim has those of this place, even on a full store. */
export function failuresOf(record: JobRecord | undefined, claim?: Claim): string[] {
  const recorded = (record?.attempts ?? [])
    .filter(({ outcome }) => outcome === 'failed' || outcome === 'lapsed')
    .map(attemptLine);
  const byStart = new Map([...recorded, ...(claim?.history ?? [])].map((line) => [line.split(' on ', 1).join(), line]));
  return [...byStart.values()].toSorted().slice(-HISTORY_LINES);
}

/** Publishes the end of a job whose dead letter is confirmed. */
export function announceLetter(broker: Broker, { job, refusal, failure }: Extract<Step, { kind: 'letter' }>): void {
  const { id, ticket, stream, priority } = job;
  const { attempt, host, detail, waitedMs, ranMs } = failure ?? {};
  broker.announceOutcome({
    id,
    ticket,
    stream,
    priority,
    outcome: refusal.reason,
    attempt,
    host,
    detail,
    waitedMs,
    ranMs,
  });
}

/** Dead-letters a job that must not run again, unless it has ended otherwise or is being moved. */
export async function deadLetterJob(supervisor: Supervisor, job: JobRef, report: FailureReport): Promise<AgainInMs> {
  const { claims, mover, records, writer, broker } = supervisor;
  const { before, after } = await claims.change(job, (claim) =>
    claim && OUT_OF_REACH.has(claim.state) ? undefined : { ...released('dead', job, claim), report },
  );
  const claim = after ?? before;
  if (claim?.state !== 'dead') return claim?.state === 'waiting' ? AGAIN_IN_MS.jobIsMoving : undefined;
  if (after && report.host !== undefined && !before) {
    // A plain client's report is all that is known of its attempt.
    const { attempt = 1, host, detail, exitCode, signal, stderr: output, ranMs = 0, reason } = report;
    const endedAt = broker.now();
    const facts = { attempt, host, startedAt: endedAt - ranMs, endedAt, detail, exitCode, signal, output };
    writer.events.add({
      kind: 'ended',
      ...eventAbout(job),
      state: 'dead',
      reason,
      detail,
      attempt: { ...facts, outcome: 'failed' },
    });
  }
  // Only a job that was moved has attempts that its claim lacks.
  if (job.earlierAttempts > 0) await records.catchUp();
  const [record] = job.earlierAttempts > 0 ? await records.index.call('withTickets', [job.ticket]) : [];
  const facts = { ...report, attempt: report.attempt ?? claim.attempt, host: report.host ?? claim.host };
  await mover.moveSoon(letterStep(job, facts, failuresOf(record, claim)));
  await claims.change(job, (now) => now && released('waiting', job, now));
  return undefined;
}

/** Writes the letter of a job whose message is gone, from the history. */
export async function deadLetterGone({ mover }: Supervisor, record: JobRecord, report: FailureReport): Promise<void> {
  await mover.moveSoon({
    ...letterStep(refOfGone(record), report, failuresOf(record)),
    isGone: true,
    route: record.route,
  });
}
