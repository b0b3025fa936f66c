import type { Broker } from '../farm/broker.ts';
import { messageOf } from '../job/errors.ts';
import { expiryReport } from '../job/failure.ts';
import type { Log } from '../job/log.ts';
import { acceptedMillisOf } from '../job/message.ts';
import { deliveriesOf, type Delivery } from '../nats/wire.ts';
import { refOf } from '../records/claims.ts';
import { duration, printable } from '../text/text.ts';
import { HandlerCall } from './call.ts';
import type { Completions } from './completions.ts';
import type { FirstRuns } from './first-runs.ts';
import type { NodeHealth } from './health.ts';
import { CannotStartError, CommandExit, PermanentError, RunningJob } from './job.ts';
import type { Keeper } from './keeper-client.ts';
import type { Hold } from './keeper-protocol.ts';
import type { Offers } from './offers.ts';
import { doneWith, failedAttempt, type Outcome, timeoutDetail, type Timing } from './outcome.ts';
import type { Pinning } from './pinning.ts';
import type { Pool } from './pool.ts';
import { eventOf, logOutcome } from './report.ts';
import type { Held, SlotTable } from './slot-table.ts';

/** This soon after its pull, a job cannot have lost its lease. */
const QUICK_MS = 250;
const FIRST = { attempt: 1, failedOn: [] };

export interface SlotParts {
  broker: Broker;
  firstRuns: FirstRuns;
  pinning: Pinning;
  table: SlotTable;
  keeper: Keeper;
  completions: Completions;
  health: NodeHealth;
  pool: Pool;
  offers: Offers;
  host: string;
  /** Resolves when the worker takes no more jobs. */
  stopping: Promise<unknown>;
  log: Log | undefined;
  handler: (job: RunningJob) => unknown;
  /** Benches this machine if its pool shows that it should be. */
  checkHealth(): Promise<void>;
  /** A job will be due again after this long. */
  onRetry(delayMs: number): void;
}

/**
 * One place where a job can run. A first delivery starts at once, and if it succeeds quickly it is simply acked.
 * Any other job is acquired and settled through the keeper, which keeps its record.
 */
export class Slot {
  private running: { call: HandlerCall; reply: string } | undefined;
  private handingBack = false;
  private readonly parts: SlotParts;
  private readonly index: number;

  constructor(parts: SlotParts, index: number) {
    this.parts = parts;
    this.index = index;
  }

  get job(): RunningJob | undefined {
    return this.running?.call.job;
  }

  /** Stops the job because it was cancelled or is another worker's now. */
  lost(reply: string): void {
    if (this.running?.reply === reply) this.running.call.stop('lost');
  }

  handBack(): void {
    this.handingBack = true;
    this.running?.call.stop('handed-back');
  }

  /** Takes a delivery through to its ack, its retry or its report. Never throws. */
  async run(delivery: Delivery, pulledAt: number): Promise<void> {
    const { pinning, table, keeper, broker, host } = this.parts;
    const slot = this.index;
    const held = { job: refOf(pinning.stream, delivery), reply: delivery.reply, startedAt: broker.now() };
    const seemsFirst = deliveriesOf(delivery) === 1 && held.job.earlierAttempts === 0;
    if (seemsFirst) table.start(slot, held);
    // Waiting here also lets the jobs that came with this one reach the table before a handler can block.
    const isFirstRun = await (seemsFirst && this.parts.firstRuns.isFirst(held.job, delivery.consumerSeq));
    const isFirst = isFirstRun && performance.now() - pulledAt < QUICK_MS;
    if (seemsFirst && !isFirst) table.withdraw(slot);
    const hold = isFirst ? FIRST : await this.acquire(held);
    if (!hold) return;
    const { attempt } = hold;

    const startedAt = broker.now();
    const waitedMs = Math.max(0, startedAt - acceptedMillisOf(held.job.ticket));
    const unrun = this.outcomeWithoutRun(waitedMs);
    const call = unrun ? undefined : this.call(new RunningJob(held.job, delivery, attempt, slot, table), held);
    const result = await call?.result;
    this.running = undefined;
    const timing = {
      attempt,
      host,
      waitedMs: attempt === 1 ? waitedMs : undefined,
      ranMs: Math.max(0, broker.now() - startedAt),
    };
    if (call) call.job.isOver = true;
    table.setProgress(slot, undefined);
    let outcome = unrun;
    if (call && result && 'returned' in result && !call.job.stoppedBy) {
      this.parts.health.succeeded();
      outcome = doneWith(result.returned);
    } else if (call)
      outcome = await this.failureOf(
        call.job,
        result && 'error' in result ? result.error : undefined,
        timing,
        hold.failedOn,
      );
    if (outcome && call?.job.hasOutput) outcome.output = call.job.output.text('stdout', 'stderr');

    const isUnknownToKeeper = isFirst && table.withdraw(slot);
    const isQuick =
      isUnknownToKeeper && outcome?.kind === 'done' && performance.now() - pulledAt < QUICK_MS && broker.connected;
    const wasOurs = isQuick || (await keeper.ask({ kind: 'settle', slot, held, outcome })) !== undefined;
    this.report(held, wasOurs ? outcome : undefined, timing, isQuick);
    // A handler that ignores its signal keeps its slot, for as long as the worker takes jobs.
    if (call?.job.stoppedBy) await Promise.race([call.ended, this.parts.stopping]);
  }

  private async acquire(held: Held): Promise<Hold> {
    const { keeper, pool, offers, health } = this.parts;
    // Only a machine that has failed a job can be one to avoid.
    if (health.counts.failed > 0) await pool.refresh();
    const hold = await keeper.ask({ kind: 'acquire', slot: this.index, held, otherHosts: pool.otherHosts() });
    if (hold?.isOffered) offers.make({ job: held.job, reply: held.reply, failedOn: hold.failedOn });
    return hold?.isOffered ? undefined : hold;
  }

  private outcomeWithoutRun(waitedMs: number): Outcome | undefined {
    const { ttlMs = Infinity } = this.parts.pinning.settings;
    if (this.handingBack) return { kind: 'unstarted' };
    if (waitedMs <= ttlMs) return undefined;
    const report = expiryReport(ttlMs);
    return { kind: 'dead', failure: report, report };
  }

  private call(job: RunningJob, { reply }: Held): HandlerCall {
    const { log, handler, pinning } = this.parts;
    log?.info({ job: job.id, attempt: job.attempt }, `Starting ${job.id}, attempt ${job.attempt}.`);
    const call = new HandlerCall(job, handler, pinning.settings.timeoutMs);
    this.running = { call, reply };
    return call;
  }

  /** Undefined when the job is no longer ours to report on. */
  private async failureOf(
    job: RunningJob,
    error: unknown,
    timing: Timing,
    failedOn: string[],
  ): Promise<Outcome | undefined> {
    const { health, pinning, log, pool, host } = this.parts;
    if (job.stoppedBy === 'lost') return undefined;
    // A render that is told to stop may well exit with 0, half done.
    if (job.stoppedBy === 'handed-back') return { kind: 'unstarted' };
    const exit = error instanceof Error && error.cause instanceof CommandExit ? error.cause.facts : {};
    const detail = job.stoppedBy ? timeoutDetail(pinning.settings) : printable(messageOf(error), 500);
    const failure = {
      ...timing,
      ...exit,
      detail,
      stdout: job.output.text('stdout'),
      stderr: job.output.text('stderr'),
    };
    if (error instanceof PermanentError && !job.stoppedBy) {
      health.counts.failed++;
      return { kind: 'dead', failure, report: { ...failure, reason: 'failed' } };
    }

    const [cannotStart, wasFailing] = [error instanceof CannotStartError, health.isFailing];
    const restMs = cannotStart
      ? health.rest()
      : health.failed(
          job.ticket,
          timing.ranMs,
          detail,
          failedOn.some((other) => other !== host),
        );
    if (restMs) log?.warn({}, `This machine keeps failing, and takes no job for ${duration(restMs / 1000)}. ${detail}`);
    if (cannotStart) return { kind: 'unstarted' };
    const outcome = failedAttempt(failure, job.attempt, pinning.settings);
    const mayBeSpared = outcome.kind === 'dead' && wasFailing && pinning.settings.attempts > 1;
    if (health.isSuspect || mayBeSpared) await this.parts.checkHealth();
    // A machine that keeps failing does not have the last word on a job that another could still try.
    const isFree = (health.sick !== undefined || mayBeSpared) && pool.hasHostBeside([...failedOn, host]);
    return isFree ? { kind: 'retry', failure, delayMs: 0, isFree } : outcome;
  }

  private report(held: Held, outcome: Outcome | undefined, timing: Timing, needsAck: boolean): void {
    const { broker, completions, log } = this.parts;
    const { job } = held;
    const event = outcome && eventOf(job, outcome, timing);
    if (event && outcome && needsAck) completions.add(held, event, outcome);
    else if (event) broker.announceOutcome(event);
    if (outcome?.kind === 'retry') this.parts.onRetry(outcome.delayMs);
    if (log) logOutcome(log, job, outcome, timing);
  }
}
