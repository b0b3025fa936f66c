import type { JobState } from '../job/record.ts';
import { deleteMessage } from '../nats/stored.ts';
import { attemptsUsed, eventAbout, type JobRef, released } from '../records/claims.ts';
import type { Step } from '../records/move-plan.ts';
import { loadSources } from '../records/sources.ts';
import type { StreamSettings } from '../rules/farm.ts';
import { count } from '../text/text.ts';
import { deadLetterJob } from './letters.ts';
import { AGAIN_IN_MS, type AgainInMs } from './notices.ts';
import type { Supervisor } from './supervisor.ts';

/** Finishes what a worker or a command had decided, and did not get to carry out. */
export async function removeEnded({ broker, writer }: Supervisor, job: JobRef, state: JobState): Promise<undefined> {
  writer.events.add(
    state === 'done' ? { kind: 'ended', ...eventAbout(job), state } : { kind: 'cancelled', ...eventAbout(job) },
  );
  await writer.events.flush();
  await deleteMessage(broker, broker.names.tierStream(job.stream), job.seq);
  return undefined;
}

/**
 * The broker will not deliver this job again: it has had `attempts` deliveries. If those were all attempts, it is
 * dead-lettered. If some were free hand-backs, it is queued anew with the attempts that it has left.
 */
export async function settleSpent(
  supervisor: Supervisor,
  job: JobRef,
  settings: StreamSettings,
  deliveries: number,
  lastEnd: 'handed-back' | 'lease-lapsed',
): Promise<AgainInMs> {
  const { broker, claims, records, mover } = supervisor;
  const wasHandedBack = lastEnd === 'handed-back';
  const { value: claim, revision } = await claims.get(job);
  if (claim?.state === 'dead' && claim.report) return deadLetterJob(supervisor, job, claim.report);
  if (claim?.state === 'done' || claim?.state === 'cancelled') return removeEnded(supervisor, job, claim.state);
  if (claim?.state === 'waiting') return AGAIN_IN_MS.jobIsMoving;
  if (claim && (await claims.isHeld(claim, deliveries))) return settings.leaseMs;
  // After an outage, its worker gets one lease to show itself.
  const graceMs = wasHandedBack || claim?.state === 'retrying' ? 0 : settings.leaseMs - broker.uptimeMs;
  if (graceMs > 0) return graceMs;
  await records.catchUp();
  const [record] = await records.index.call('withTickets', [job.ticket]);
  if (record?.state === 'done' || record?.state === 'cancelled') return removeEnded(supervisor, job, record.state);

  const attempt = attemptsUsed(job, claim, deliveries);
  if (attempt >= settings.attempts) {
    const last = wasHandedBack ? 'its worker handed it back' : 'its worker stopped renewing the lease';
    const detail = `No attempts are left after ${count(attempt, 'attempt')}. In the last, ${last}.`;
    return deadLetterJob(supervisor, job, { reason: 'attempts-exhausted', detail, attempt });
  }
  const delayMs = (claim?.retryAt ?? 0) - broker.now();
  if (delayMs > 0) return delayMs;
  const step: Step = {
    kind: 'queue',
    cause: 'requeued',
    job,
    stream: job.stream,
    priority: job.priority,
    attempts: attempt,
  };
  return mover.exclusively(async (move) => {
    if (
      (await claims.put({ ...released('waiting', job, claim), attempt, delivery: deliveries }, revision)) === undefined
    )
      return AGAIN_IN_MS.lostARace;
    await move(await loadSources(broker, [step]));
    return undefined;
  });
}
