import { hostname } from 'node:os';
import type { Broker } from '../farm/broker.ts';
import { refOf } from '../records/claims.ts';
import { deliveriesOf, type Delivery } from '../nats/wire.ts';
import { messageOf } from '../job/errors.ts';
import { expiryReport } from '../job/failure.ts';
import type { Log } from '../job/log.ts';
import { acceptedMillisOf } from '../job/message.ts';
import { duration, printable } from '../text/text.ts';
import { Wakeup } from '../system/async.ts';
import type { NodeHealth } from './backoff.ts';
import { HandlerCall, type Thrown } from './call.ts';
import type { Completions } from './completions.ts';
import type { FirstRuns } from './first-runs.ts';
import { CannotStartError, CommandExit, PermanentError, RunningJob } from './job.ts';
import type { Keeper } from './keeper-client.ts';
import { failedAttempt, type Outcome, timeoutDetail, type Timing } from './outcome.ts';
import type { Pinning } from './pinning.ts';
import { eventOf, logOutcome } from './report.ts';
import type { Held, SlotTable } from './slot-table.ts';

/** This soon after its pull, a job cannot have lost its lease. */
const QUICK_MS = 250;

export interface SlotParts {
  broker: Broker;
  firstRuns: FirstRuns;
  pinning: Pinning;
  table: SlotTable;
  keeper: Keeper;
  completions: Completions;
  health: NodeHealth;
  log: Log | undefined;
  handler: (job: RunningJob) => unknown;
  /** A job will be due again after this long. */
  onRetry(delayMs: number): void;
}

const host = hostname();

/**
 * One place where a job can run. A first delivery starts at once, and if it succeeds quickly it is simply acked.
 * Any other job is acquired and settled through the keeper, which keeps its record.
 */
export class Slot {
  private running: { call: HandlerCall; reply: string } | undefined;
  private handingBack = false;
  private readonly handedBack = new Wakeup();
  private readonly parts: SlotParts;
  private readonly index: number;

  constructor(parts: SlotParts, index: number) {
    this.parts = parts;
    this.index = index;
  }

  /** Stops the job because it was cancelled or is another worker's now. */
  lost(reply: string): void {
    if (this.running?.reply === reply) this.running.call.stop('lost');
  }

  handBack(): void {
    this.handingBack = true;
    this.running?.call.stop('handed-back');
    this.handedBack.wake();
  }

  /** Takes a delivery through to its ack, its retry or its report. Never throws. */
  async run(delivery: Delivery, pulledAt: number): Promise<void> {
    const { pinning, table, keeper, broker } = this.parts;
    const slot = this.index;
    const held = { job: refOf(pinning.stream, delivery), reply: delivery.reply, startedAt: broker.now() };
    const seemsFirst = deliveriesOf(delivery) === 1 && held.job.earlierAttempts === 0;
    if (seemsFirst) table.start(slot, held);
    // Waiting here also lets the jobs that came with this one reach the table before a handler can block.
    const isFirstRun = await (seemsFirst && this.parts.firstRuns.isFirst(held.job, delivery.consumerSeq));
    const isFirst = isFirstRun && performance.now() - pulledAt < QUICK_MS;
    if (seemsFirst && !isFirst) table.withdraw(slot);
    const attempt = isFirst ? 1 : (await keeper.ask({ kind: 'acquire', slot, held }))?.attempt;
    if (attempt === undefined) return;

    const startedAt = broker.now();
    const waitedMs = Math.max(0, startedAt - acceptedMillisOf(held.job.ticket));
    const unrun = this.outcomeWithoutRun(waitedMs);
    const call = unrun ? undefined : this.call(new RunningJob(held.job, delivery, attempt, slot), held);
    const thrown = await call?.result;
    this.running = undefined;
    const timing = {
      attempt,
      host,
      waitedMs: attempt === 1 ? waitedMs : undefined,
      ranMs: Math.max(0, broker.now() - startedAt),
    };
    const outcome = call ? this.outcomeOf(call.job, held, thrown, timing) : unrun;

    const isUnknownToKeeper = isFirst && table.withdraw(slot);
    const isQuick =
      isUnknownToKeeper && outcome?.kind === 'done' && performance.now() - pulledAt < QUICK_MS && broker.connected;
    const wasOurs = isQuick || (await keeper.ask({ kind: 'settle', slot, held, outcome })) !== undefined;
    this.report(held, wasOurs ? outcome : undefined, timing, isQuick);
    // A handler that ignores its signal keeps its slot, for as long as the worker takes jobs.
    if (call?.job.stoppedBy && !this.handingBack) await Promise.race([call.ended, this.handedBack.wait()]);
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
  private outcomeOf(job: RunningJob, held: Held, thrown: Thrown, timing: Timing): Outcome | undefined {
    const { health, pinning, log } = this.parts;
    if (job.stoppedBy === 'lost') return undefined;
    // A render that is told to stop may well exit with 0, half done.
    if (job.stoppedBy === 'handed-back') return { kind: 'unstarted' };
    if (!thrown && !job.stoppedBy) {
      health.succeeded();
      return { kind: 'done' };
    }
    const error = thrown?.error;
    const exit = error instanceof Error && error.cause instanceof CommandExit ? error.cause.facts : {};
    const detail = job.stoppedBy ? timeoutDetail(pinning.settings) : printable(messageOf(error), 500);
    const failure = { ...timing, ...exit, detail };
    const isPermanent = error instanceof PermanentError && !job.stoppedBy;
    if (isPermanent) return { kind: 'dead', failure, report: { ...failure, reason: 'failed' } };

    const cannotStart = error instanceof CannotStartError;
    const restMs = cannotStart ? health.rest() : health.failed(held.job.ticket, timing.ranMs);
    if (restMs) log?.warn({}, `This machine keeps failing, and takes no job for ${duration(restMs / 1000)}. ${detail}`);
    return cannotStart ? { kind: 'unstarted' } : failedAttempt(failure, job.attempt, pinning.settings);
  }

  private report(held: Held, outcome: Outcome | undefined, timing: Timing, needsAck: boolean): void {
    const { broker, completions, log } = this.parts;
    const { job } = held;
    const event = outcome && eventOf(job, outcome, timing);
    if (event && needsAck) completions.add(held, event);
    else if (event) broker.announceOutcome(event);
    if (outcome?.kind === 'retry') this.parts.onRetry(outcome.delayMs);
    if (log) logOutcome(log, job, outcome, timing);
  }
}
