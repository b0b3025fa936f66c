import type { Broker } from '../farm/broker.ts';
import { type Attempt, attemptLine } from '../job/record.ts';
import { nanos } from '../nats/client.ts';
import { isStorageFull } from '../nats/errors.ts';
import { getMessage } from '../nats/stored.ts';
import { deliveriesOf } from '../nats/wire.ts';
import { attemptOf, attemptsUsed, canStart, type Claim, type Claims, eventAbout, released } from '../records/claims.ts';
import type { EventLog } from '../records/event-log.ts';
import type { StreamSettings } from '../rules/farm.ts';
import { sleep } from '../system/async.ts';
import { count } from '../text/text.ts';
import { endedAttempt, type Outcome } from './outcome.ts';
import type { Held } from './slot-table.ts';

export interface LeaseParts {
  broker: Broker;
  claims: Claims;
  events: EventLog;
  workerId: string;
  host: string;
  settings(): StreamSettings;
}

const HISTORY_LINES = 10;
const HOSTS_KEPT = 20;
/** Keeps workers off a failed job until the router has moved it. */
const PARK_MS = 10 * 60_000;
const BEING_REMOVED_MS = 5000;
/** A retry that comes this much before its time was not held back by the broker: its consumer was recreated. */
const EARLY_MS = 1000;

const noted = ({ history }: Claim, attempt: Attempt): string[] =>
  [...history, attemptLine(attempt)].slice(-HISTORY_LINES);

/**
 * One worker's hold on one job. The broker's lease only says when to deliver the job again. Who holds it is settled
 * by its claim, so a redelivery after an outage does not start a second run, and a worker gives up its job only
 * when the claim proves that it is someone else's. Every method may be called again after an error.
 */
export class Lease {
  /** The attempt that this is, once it is held. */
  attempt = 0;
  /** The other hosts of the pool that take retries. */
  otherHosts: string[] = [];
  failedOn: string[] = [];
  /** The job was left for one of those, and the worker is to offer it. */
  isOffered = false;
  private told = { progress: 0, at: 0 };
  private wantsJob = true;
  private delivery: number;
  private claimed = false;
  private revision = 0;
  private ended: Claim | undefined;
  private readonly parts: LeaseParts;
  readonly held: Held;

  constructor(parts: LeaseParts, held: Held) {
    this.parts = parts;
    this.held = held;
    this.delivery = deliveriesOf(held);
  }

  /** Another worker was handed this job and left it to us. That delivery is no attempt. */
  noteDelivery(delivery: number): void {
    this.delivery = Math.max(this.delivery, delivery);
  }

  heartbeat(): void {
    if (this.parts.broker.connected && !this.ended) this.parts.broker.nc.publish(this.held.reply, '+WPI');
  }

  /** Takes or keeps the hold. False when the job is not ours to run, and then nothing more is to be done. */
  async hold(progress?: number): Promise<boolean> {
    const isNew = this.attempt === 0;
    const current = await this.current();
    if (current?.claim.state !== 'running') return false;
    if (isNew || current.isRegained || this.isWorthTelling(progress)) {
      this.told = { progress: progress ?? 0, at: performance.now() };
      this.parts.events.add({
        kind: 'started',
        ...eventAbout(this.held.job),
        attempt: attemptOf(current.claim),
        progress,
      });
      void this.parts.events.tryFlush();
    }
    return true;
  }

  /** Returns a job that was never started, at no cost in attempts. */
  async putBack(): Promise<boolean> {
    this.wantsJob = false;
    await this.current();
    this.parts.broker.ring(this.parts.broker.names.tierStream(this.held.job.stream));
    return true;
  }

  /** Records how the attempt ended, and then tells the broker. False when the lease was lost, and nothing was said. */
  async settle(outcome: Outcome): Promise<boolean> {
    const { broker, claims, events } = this.parts;
    while (!this.ended) {
      const current = await this.current();
      if (!current) return false;
      const { claim, revision } = current;
      const attempt = endedAttempt({ ...attemptOf(claim), attempt: this.attempt, endedAt: broker.now() }, outcome);
      // Our own last write may have been stored although it timed out.
      const next = claim.state === 'running' ? this.after(outcome, claim, attempt) : claim;
      if ((await claims.put(next, revision)) === undefined) continue;
      this.ended = next;
      const { reason, detail, result } = {
        result: undefined,
        reason: undefined,
        detail: undefined,
        ...next.report,
        ...(outcome.kind === 'done' && outcome),
      };
      const state = next.state === 'done' || next.state === 'dead' ? next.state : 'retrying';
      const ran = reason === 'expired' ? undefined : attempt;
      events.add({
        kind: 'ended',
        ...eventAbout(claim.job),
        state,
        attempt: ran,
        retryAt: next.retryAt,
        reason,
        detail,
        result,
      });
    }
    await events.tryFlush();
    await this.tellBroker(this.ended, outcome.kind === 'retry' ? outcome.delayMs : 0);
    if (outcome.kind === 'unstarted') broker.ring(broker.names.tierStream(this.held.job.stream));
    return true;
  }

  /** At most once a second, and less often the longer the job has run. */
  private isWorthTelling(progress: number | undefined): boolean {
    const ranMs = this.parts.broker.now() - this.held.startedAt;
    return (
      progress !== undefined &&
      Math.abs(progress - this.told.progress) >= 0.005 &&
      performance.now() - this.told.at > ranMs / 200
    );
  }

  private after(outcome: Outcome, claim: Claim, attempt: Attempt): Claim {
    if (outcome.kind === 'done') return { ...claim, state: 'done' };
    if (outcome.kind === 'unstarted') return { ...claim, state: 'retrying', attempt: claim.attempt - 1 };
    const history = noted(claim, attempt);
    if (outcome.kind === 'retry') {
      const failedOn = [...new Set([...(claim.failedOn ?? []), this.parts.host])].slice(-HOSTS_KEPT);
      const retryAt = this.parts.broker.now() + outcome.delayMs;
      return {
        ...claim,
        state: 'retrying',
        retryAt,
        history,
        failedOn,
        attempt: claim.attempt - Number(outcome.isFree ?? false),
      };
    }
    const { report } = outcome;
    return {
      ...claim,
      state: 'dead',
      report,
      ...(report.reason === 'expired' ? { attempt: claim.attempt - 1 } : { history }),
    };
  }

  private async tellBroker({ state, report, job }: Claim, delayMs: number): Promise<void> {
    const { broker } = this.parts;
    if (state === 'dead') {
      const notice = JSON.stringify({ seq: job.seq, ...report });
      await broker.js.publish(broker.names.failures(job.stream), notice, { timeout: 2000 }).catch((error: unknown) => {
        if (!isStorageFull(error)) throw error;
      });
    }
    // An ack is evidence that a job was finished, so a cancelled one is left for the router to remove.
    const delay = nanos(Math.ceil(state === 'dead' ? PARK_MS : state === 'retrying' ? delayMs : BEING_REMOVED_MS));
    const finished = state === 'done';
    await broker.nc.request(this.held.reply, finished ? '+ACK' : delay > 0 ? `-NAK {"delay":${delay}}` : '-NAK', {
      timeout: 2000,
    });
  }

  /** Our claim, written if need be. `isRegained`: the router had taken this worker for dead. */
  private async current(): Promise<{ claim: Claim; revision: number; isRegained?: boolean } | undefined> {
    const { claims, workerId, broker } = this.parts;
    const { job, startedAt } = this.held;
    for (;;) {
      const { value, revision } = await claims.get(job);
      // Not as old as a replica that is behind would have it. A claim that is gone is asked about by writing.
      if (revision > 0 && revision < this.revision && (value?.startedAt ?? 0) < startedAt)
        throw new Error('The claim was read from a replica that is behind.');
      const isOurs = value?.worker === workerId && value.startedAt === startedAt;
      this.claimed ||= isOurs;
      if (isOurs && !value.lapsed && (value.state !== 'running' || value.delivery >= this.delivery)) {
        this.attempt ||= value.attempt;
        return { claim: value, revision };
      }
      const next: Claim | undefined = isOurs
        ? { ...value, state: 'running', lapsed: undefined, delivery: Math.max(value.delivery, this.delivery) }
        : await this.takeOver(value);
      if (!next) return undefined;
      const written = await claims.put(next, revision);
      if (written === undefined) continue;
      this.revision = written;
      [this.failedOn, this.isOffered] = [next.failedOn ?? [], next.offered === true];
      if (next.state !== 'running') {
        if (!this.isOffered) await this.tellBroker(next, (next.retryAt ?? 0) - broker.now());
        return undefined;
      }
      this.claimed ||= written !== revision;
      this.attempt = next.attempt;
      return { claim: next, revision: written, isRegained: isOurs && value.lapsed };
    }
  }

  /** The claim that makes the job ours, puts it off until its retry is due, or ends it for want of attempts. */
  private async takeOver(claim: Claim | undefined): Promise<Claim | undefined> {
    const { broker, workerId } = this.parts;
    const { job, startedAt } = this.held;
    const { delivery } = this;
    if (claim && !canStart(claim)) {
      await this.tellBroker(claim, 0);
      return undefined;
    }
    const isOffer = claim?.offered === true && claim.delivery === delivery;
    if (
      claim &&
      !isOffer &&
      (this.claimed || (claim.delivery >= delivery && !(await this.isOfAnEarlierConsumer(claim))))
    )
      return undefined;
    if (!claim && (await getMessage(broker, broker.names.tierStream(job.stream), { seq: job.seq }))?.time !== job.time)
      return undefined;
    const hadHolder = claim?.state === 'running' || claim?.lapsed === true;
    if (hadHolder && (await this.isStillHeld(claim))) return undefined;
    if (claim && (claim.retryAt ?? 0) > broker.now() + EARLY_MS) return { ...claim, delivery, offered: undefined };

    const attempt = claim && claim.delivery >= delivery ? claim.attempt + 1 : attemptsUsed(job, claim, delivery);
    const history = hadHolder ? noted(claim, { ...attemptOf(claim), outcome: 'lapsed' }) : (claim?.history ?? []);
    if (attempt > this.parts.settings().attempts) {
      const detail = `No attempts are left after ${count(attempt - 1, 'attempt')}.`;
      return {
        ...released('dead', job, claim),
        history,
        report: { reason: 'attempts-exhausted', detail, attempt: attempt - 1 },
      };
    }
    const { host } = this.parts;
    const { failedOn } = claim ?? {};
    const isForAnother =
      !isOffer && failedOn?.includes(host) && this.otherHosts.some((other) => !failedOn.includes(other));
    if (isForAnother || !this.wantsJob)
      return {
        ...released('retrying', job, claim),
        attempt: attempt - 1,
        delivery,
        history,
        offered: (this.wantsJob && isForAnother) || undefined,
      };
    return { job, state: 'running', attempt, delivery, worker: workerId, host, startedAt, history, failedOn };
  }

  /** A recreated consumer counts deliveries from 1 again. Otherwise, a later delivery than ours has superseded us. */
  private async isOfAnEarlierConsumer({ job, startedAt = 0 }: Claim): Promise<boolean> {
    const { broker } = this.parts;
    const { created } = await broker.jsm.consumers.info(broker.names.tierStream(job.stream), job.priority);
    return Date.parse(created) > startedAt;
  }

  /** Asks the claim's holder. If the broker may have been down within the last lease, it gets the rest of one. */
  private async isStillHeld(claim: Claim): Promise<boolean> {
    const { broker, claims } = this.parts;
    if (await claims.isHeld(claim, this.delivery)) return true;
    const routerUptimeMs = (await broker.ask<number>(broker.names.ask('uptime'), {}, 1000)) ?? 0;
    const until = performance.now() + this.parts.settings().leaseMs - Math.max(broker.uptimeMs, routerUptimeMs);
    while (performance.now() < until) {
      await sleep(Math.min(250, until - performance.now()));
      if (await claims.isHeld(claim, this.delivery)) return true;
    }
    return false;
  }
}
