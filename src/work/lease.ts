import { hostname } from 'node:os';
import { nanos } from '@nats-io/transport-node';
import type { Broker } from '../broker/connect.ts';
import { isStorageFull } from '../broker/errors.ts';
import { attemptsUsed, type Run, runIn, type Runs } from '../broker/runs.ts';
import { getMessage } from '../broker/stored.ts';
import { deliveriesOf } from '../broker/wire.ts';
import { count, printable } from '../job/text.ts';
import type { StreamSettings } from '../rules/farm.ts';
import { sleep } from '../system/async.ts';
import type { Outcome } from './outcome.ts';
import type { Held } from './slot-table.ts';

export interface LeaseParts {
  broker: Broker;
  runs: Runs;
  workerId: string;
  settings(): StreamSettings;
}

const HISTORY_LINES = 10;
/** Keeps workers off a failed job until the router has moved it. */
const PARK_MS = 10 * 60_000;

/**
 * One worker's hold on one job. The broker's lease only says when to deliver the job again. Who holds it is settled
 * by its record, so a redelivery after an outage does not start a second run, and a worker gives up its job only
 * when the record proves that it is someone else's. Every method may be called again after an error.
 */
export class Lease {
  /** The attempt that this is, once it is held. */
  attempt = 0;
  private delivery: number;
  private recorded = false;
  private ended: Run | undefined;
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
  async hold(): Promise<boolean> {
    return (await this.current())?.run.state === 'running';
  }

  /** Records how the attempt ended, and then tells the broker. False when the lease was lost, and nothing was said. */
  async settle(outcome: Outcome): Promise<boolean> {
    const { broker } = this.parts;
    while (!this.ended) {
      const current = await this.current();
      if (!current) return false;
      // Our own last write may have been stored although it timed out.
      const next = current.run.state === 'running' ? this.after(outcome, current.run) : current.run;
      if ((await this.record(next, current.revision)) !== undefined) this.ended = next;
    }
    await this.tellBroker(this.ended, outcome.kind === 'retry' ? outcome.delayMs : 0);
    if (outcome.kind === 'unstarted') broker.ring(broker.names.tierStream(this.held.job.stream));
    return true;
  }

  private after(outcome: Outcome, run: Run): Run {
    if (outcome.kind === 'done') return { ...run, state: 'done' };
    if (outcome.kind === 'unstarted') return { ...run, state: 'retrying', attempt: run.attempt - 1 };
    const failure = outcome.kind === 'retry' ? outcome.failure : outcome.report;
    if (outcome.kind === 'dead' && outcome.report.reason === 'expired') {
      return { ...run, state: 'failed', attempt: run.attempt - 1, report: outcome.report };
    }
    const history = noted(run, failure.detail);
    if (outcome.kind === 'retry') return { ...run, state: 'retrying', retryAt: Date.now() + outcome.delayMs, history };
    return { ...run, state: 'failed', report: outcome.report, history };
  }

  private async tellBroker({ state, report, job }: Run, delayMs: number): Promise<void> {
    const { broker } = this.parts;
    if (state === 'failed') {
      const notice = JSON.stringify({ seq: job.seq, ...report });
      await broker.js.publish(broker.names.failures(job.stream), notice, { timeout: 2000 }).catch((error: unknown) => {
        if (!isStorageFull(error)) throw error;
      });
    }
    const delay = nanos(Math.ceil(state === 'failed' ? PARK_MS : state === 'moving' ? 5000 : delayMs));
    const finished = state === 'done' || state === 'cancelled';
    await broker.nc.request(this.held.reply, finished ? '+ACK' : delay > 0 ? `-NAK {"delay":${delay}}` : '-NAK', {
      timeout: 2000,
    });
  }

  /** Our record, written if need be. */
  private async current(): Promise<{ run: Run; revision: number } | undefined> {
    const { runs, workerId } = this.parts;
    const { job, startedAt } = this.held;
    for (;;) {
      const { value, revision } = await runs.get(job);
      const isOurs = value?.worker === workerId && value.startedAt === startedAt;
      this.recorded ||= isOurs;
      if (isOurs && (value.state !== 'running' || value.delivery >= this.delivery)) return this.keep(value, revision);
      const next = isOurs ? { ...value, delivery: this.delivery } : await this.takeOver(value);
      if (!next) return undefined;
      const written = await this.record(next, revision);
      if (written === undefined) continue;
      if (next.state !== 'running') {
        await this.tellBroker(next, 0);
        return undefined;
      }
      this.recorded ||= written !== revision;
      return this.keep(next, written);
    }
  }

  private keep(run: Run, revision: number): { run: Run; revision: number } {
    this.attempt = run.attempt;
    return { run, revision };
  }

  /** Only acks free a full broker's storage, so then the work goes on with no record, on the broker's lease alone. */
  private record(run: Run, revision: number): Promise<number | undefined> {
    return this.parts.runs.put(run, revision).catch((error: unknown) => {
      if (isStorageFull(error)) return revision;
      throw error;
    });
  }

  /** The record that makes the job ours, or that ends it for want of attempts. */
  private async takeOver(run: Run | undefined): Promise<Run | undefined> {
    const { broker, workerId } = this.parts;
    const { job, startedAt } = this.held;
    if (run && run.state !== 'running' && run.state !== 'retrying') {
      await this.tellBroker(run, 0);
      return undefined;
    }
    if (run && (this.recorded || (run.delivery >= this.delivery && !(await this.isOfAnEarlierConsumer(run)))))
      return undefined;
    if (!run && (await getMessage(broker, broker.names.tierStream(job.stream), { seq: job.seq }))?.time !== job.time)
      return undefined;
    if (run?.state === 'running' && (await this.isStillHeld(run))) return undefined;

    const attempt = run && run.delivery >= this.delivery ? run.attempt + 1 : attemptsUsed(job, run, this.delivery);
    const history =
      run?.state === 'running' ? noted(run, 'Its worker stopped renewing the lease.') : (run?.history ?? []);
    if (attempt > this.parts.settings().attempts) {
      const detail = `No attempts are left after ${count(attempt - 1, 'attempt')}.`;
      return {
        ...runIn('failed', job, run),
        history,
        report: { reason: 'attempts-exhausted', detail, attempt: attempt - 1 },
      };
    }
    return {
      job,
      state: 'running',
      attempt,
      delivery: this.delivery,
      worker: workerId,
      host: hostname(),
      startedAt,
      history,
    };
  }

  /** A recreated consumer counts deliveries from 1 again. Otherwise, a later delivery than ours has superseded us. */
  private async isOfAnEarlierConsumer({ job, startedAt = 0 }: Run): Promise<boolean> {
    const { broker } = this.parts;
    const { created } = await broker.jsm.consumers.info(broker.names.tierStream(job.stream), job.priority);
    return Date.parse(created) > startedAt;
  }

  /** Asks the recorded holder. If the broker may have been down within the last lease, it gets the rest of one. */
  private async isStillHeld(run: Run): Promise<boolean> {
    const { broker, runs } = this.parts;
    if (await runs.isHeld(run, this.delivery)) return true;
    const routerUptimeMs = (await broker.ask<number>(broker.names.ask('uptime'), {}, 1000)) ?? 0;
    const until = performance.now() + this.parts.settings().leaseMs - Math.max(broker.uptimeMs, routerUptimeMs);
    while (performance.now() < until) {
      await sleep(Math.min(250, until - performance.now()));
      if (await runs.isHeld(run, this.delivery)) return true;
    }
    return false;
  }
}

function noted({ history, attempt, host, startedAt = 0 }: Run, what: string): string[] {
  const line = `${new Date(startedAt).toISOString()} attempt ${attempt} on ${host}: ${what}`;
  return [...history, printable(line, 400)].slice(-HISTORY_LINES);
}
