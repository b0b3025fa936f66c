import { addressed } from '../broker/envelope.ts';
import { moveJobs } from '../broker/move.ts';
import { attemptsUsed, refOf, runIn } from '../broker/runs.ts';
import { deleteMessage } from '../broker/stored.ts';
import type { FailureReport } from '../job/failure.ts';
import { HEADER } from '../job/headers.ts';
import type { StoredMessage } from '../job/message.ts';
import { count } from '../job/text.ts';
import type { StreamSettings } from '../rules/farm.ts';
import { deadLetterJob, noteArrivals, parcelOf, reportEnd } from './letters.ts';
import { AGAIN_IN_MS, type AgainInMs } from './notices.ts';
import type { Supervisor } from './supervisor.ts';

export interface StoredJob {
  stream: string;
  settings: StreamSettings;
  message: StoredMessage;
}

/** A worker has reported that this job must not run again. */
export async function settleFailed(
  supervisor: Supervisor,
  { stream, message }: StoredJob,
  report: FailureReport,
): Promise<AgainInMs> {
  const job = refOf(stream, message);
  const { value, revision } = await supervisor.runs.get(job);
  if (value?.state === 'cancelled' || value?.state === 'done') return undefined;
  if (value?.mover) return AGAIN_IN_MS.jobIsMoving;
  const run = { ...runIn('failed', job, value), report };
  if (value?.state !== 'failed' && !(await supervisor.runs.put(run, revision))) return AGAIN_IN_MS.lostARace;
  await deadLetterJob(supervisor, stream, message, report, run);
  return undefined;
}

/**
 * The broker will not deliver this job again: it has had `attempts` deliveries. If those were all attempts, it is
 * dead-lettered. If some were free hand-backs, it is queued anew with the attempts that it has left.
 */
export async function settleSpent(
  supervisor: Supervisor,
  stored: StoredJob,
  deliveries: number,
  lastEnd: 'handed-back' | 'lease-lapsed',
): Promise<AgainInMs> {
  const { broker, runs } = supervisor;
  const { stream, settings, message } = stored;
  const wasHandedBack = lastEnd === 'handed-back';
  const job = refOf(stream, message);
  const source = broker.names.tierStream(stream);
  const { value: run, revision } = await runs.get(job);
  if (run?.state === 'failed' && run.report) return settleFailed(supervisor, stored, run.report);
  if (run?.state === 'done' || run?.state === 'cancelled') {
    await deleteMessage(broker, source, job.seq);
    return undefined;
  }
  if (run?.mover === 'plan') return AGAIN_IN_MS.jobIsMoving;
  if (run && (await runs.isHeld(run, deliveries))) return settings.leaseMs;
  // After an outage, its worker gets one lease to show itself.
  const graceMs = wasHandedBack || run?.state === 'retrying' ? 0 : settings.leaseMs - broker.uptimeMs;
  if (graceMs > 0) return graceMs;

  const attempt = attemptsUsed(job, run, deliveries);
  if (attempt >= settings.attempts && run?.state !== 'moving') {
    const last = wasHandedBack ? 'its worker handed it back' : 'its worker stopped renewing the lease';
    const detail = `No attempts are left after ${count(attempt, 'attempt')}. In the last, ${last}.`;
    return settleFailed(supervisor, stored, { reason: 'attempts-exhausted', detail, attempt });
  }
  const delayMs = (run?.retryAt ?? 0) - Date.now();
  if (delayMs > 0) return delayMs;
  if (!(await runs.put({ ...runIn('moving', job, run), mover: 'requeue', attempt, delivery: deliveries }, revision)))
    return AGAIN_IN_MS.lostARace;
  const parcel = parcelOf(job, message, { [HEADER.attempts]: attempt });
  const copy = addressed(parcel, { stream, priority: job.priority }, broker);
  await noteArrivals(supervisor, [copy]);
  await moveJobs(supervisor, source, [{ source: message, copy }], () => reportEnd(supervisor, job, copy));
  return undefined;
}
