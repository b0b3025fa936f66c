import { hostname } from 'node:os';
import type { Broker } from '../broker/connect.ts';
import { Wakeup } from '../broker/loop.ts';
import { refOf, type Runs } from '../broker/runs.ts';
import { deliveriesOf, type Delivery } from '../broker/wire.ts';
import { messageOf } from '../job/errors.ts';
import type { JobEvent } from '../job/events.ts';
import { expiryReport, type Failure } from '../job/failure.ts';
import type { Log } from '../job/log.ts';
import { acceptedMillisOf } from '../job/message.ts';
import { duration, printable } from '../job/text.ts';
import type { Completions } from './completions.ts';
import type { NodeHealth } from './backoff.ts';
import { CannotStartError, CommandExit, PermanentError, RunningJob } from './job.ts';
import type { Keeper } from './keeper-client.ts';
import { failedAttempt, type Outcome, STOP_GRACE_MS, timeoutDetail } from './outcome.ts';
import type { Pinning } from './pinning.ts';
import type { Held, SlotTable } from './slot-table.ts';

/** A job that ends sooner than this after its delivery cannot have lost its lease. */
const QUICK_MS = 250;
/** A recreated consumer begins with the jobs that are already running, and calls each a first delivery. */
const EARLY_DELIVERIES = 2048;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export interface SlotParts {
  broker: Broker;
  runs: Runs;
  pinning: Pinning;
  table: SlotTable;
  keeper: Keeper;
  completions: Completions;
  health: NodeHealth;
  log: Log | undefined;
  handler(job: RunningJob): unknown;
  /** A job will be due again after this long. */
  onRetry(delayMs: number): void;
}

const host = hostname();

function eventOf(
  { job }: Held,
  outcome: JobEvent['outcome'],
  { attempt, waitedMs, ranMs }: Omit<Failure, 'detail'>,
): JobEvent {
  return {
    id: job.id,
    ticket: job.ticket,
    stream: job.stream,
    priority: job.priority,
    outcome,
    attempt,
    host,
    waitedMs,
    ranMs,
  };
}

/** One place where a job can run. */
export class Slot {
  private current: { job: RunningJob; held: Held; abandon(): void } | undefined;
  private handingBack = false;
  private readonly handedBack = new Wakeup();

  constructor(
    private readonly parts: SlotParts,
    private readonly index: number,
  ) {}

  /** Stops the job because it was cancelled or is another worker's now. */
  lost(reply: string): void {
    if (this.current?.held.reply === reply) this.stop('lost');
  }

  handBack(): void {
    this.handingBack = true;
    this.stop('handed-back');
    this.handedBack.wake();
  }

  /** Takes a delivery through to its ack, its retry or its report. Never throws. */
  async run(delivery: Delivery, pulledAt: number): Promise<void> {
    const { pinning, table, keeper, broker, completions } = this.parts;
    const slot = this.index;
    const held = { job: refOf(pinning.stream, delivery), reply: delivery.reply, startedAt: Date.now() };
    const seemsFirst = deliveriesOf(delivery) === 1 && held.job.earlierAttempts === 0;
    if (seemsFirst) table.start(slot, held);
    // Waiting here also lets the jobs that came with this one reach the table before a handler can block.
    const isUnrecorded = await (seemsFirst && (delivery.consumerSeq > EARLY_DELIVERIES || this.hasNoRecord(held)));
    const isFirst = isUnrecorded && performance.now() - pulledAt < QUICK_MS;
    if (seemsFirst && !isFirst) table.withdraw(slot);
    const attempt = isFirst ? 1 : await keeper.ask({ kind: 'acquire', slot, held });
    if (attempt === 0) return;

    const job = new RunningJob(held.job, delivery, attempt, slot);
    const startedAt = Date.now();
    const waitedMs = Math.max(0, pinning.brokerTime(startedAt) - acceptedMillisOf(held.job.ticket));
    const { ttlMs = Infinity } = pinning.settings;
    const mayRun = !this.handingBack && waitedMs <= ttlMs;
    const { ended, settled } = mayRun ? this.call(job, held) : { ended: undefined, settled: undefined };
    const result = await settled;
    this.current = undefined;
    const timing = { attempt, host, waitedMs: attempt === 1 ? waitedMs : undefined, ranMs: Date.now() - startedAt };
    const unrun = (): Outcome =>
      this.handingBack ? { kind: 'unstarted' } : { kind: 'dead', report: expiryReport(ttlMs) };
    const outcome = mayRun ? this.outcomeOf(job, held, result, timing) : unrun();

    const isUnknownToKeeper = isFirst && table.withdraw(slot);
    const isQuick =
      isUnknownToKeeper && outcome?.kind === 'done' && performance.now() - pulledAt < QUICK_MS && broker.connected;
    const wasOurs = isQuick || (await keeper.ask({ kind: 'settle', slot, held, outcome })) === 1;
    if (wasOurs && outcome?.kind === 'done') {
      const event = eventOf(held, 'done', timing);
      if (isQuick) completions.add(job.priority, held.reply, event);
      else broker.publishEvent(event);
    }
    this.report(held, wasOurs ? outcome : undefined, timing);
    // A handler that ignores its signal keeps its slot, for as long as the worker takes jobs.
    if (job.stoppedBy && !this.handingBack) await Promise.race([ended, this.handedBack.wait()]);
  }

  private hasNoRecord({ job }: Held): Promise<boolean> {
    return this.parts.runs.get(job).then(
      ({ revision }) => revision === 0,
      () => false,
    );
  }

  private call(
    job: RunningJob,
    held: Held,
  ): { ended: Promise<unknown>; settled: Promise<{ error: unknown } | undefined> } {
    this.parts.log?.info({ job: job.id, attempt: job.attempt }, `Starting ${job.id}, attempt ${job.attempt}.`);
    const timeout = setTimeout(
      () => this.stop('timeout'),
      Math.min(this.parts.pinning.settings.timeoutMs, LONGEST_TIMER_MS),
    );
    let ended: Promise<unknown> = Promise.resolve();
    const settled = new Promise<{ error: unknown } | undefined>((resolve) => {
      this.current = { job, held, abandon: () => resolve({ error: job.signal.reason }) };
      ended = (async () => {
        try {
          await this.parts.handler(job);
          resolve(undefined);
        } catch (error) {
          resolve({ error });
        }
        clearTimeout(timeout);
      })();
    });
    return { ended, settled };
  }

  private stop(reason: 'lost' | 'timeout' | 'handed-back'): void {
    const { current } = this;
    current?.job.stop(reason);
    if (current) setTimeout(() => current.abandon(), STOP_GRACE_MS).unref();
  }

  /** Undefined when the job is no longer ours to report on. */
  private outcomeOf(
    job: RunningJob,
    held: Held,
    result: { error: unknown } | undefined,
    timing: Omit<Failure, 'detail'>,
  ): Outcome | undefined {
    const { health, pinning, log } = this.parts;
    if (job.stoppedBy === 'lost') return undefined;
    // A render that is told to stop may well exit with 0, half done.
    if (job.stoppedBy === 'handed-back') return { kind: 'unstarted' };
    if (!result && !job.stoppedBy) {
      health.succeeded();
      return { kind: 'done' };
    }
    const error = result?.error;
    const cannotStart = error instanceof CannotStartError;
    const exit = error instanceof Error && error.cause instanceof CommandExit ? error.cause.facts : {};
    const detail = job.stoppedBy ? timeoutDetail(pinning.settings) : printable(messageOf(error), 500);
    const failure = { ...timing, ...exit, detail };
    if (error instanceof PermanentError && !job.stoppedBy)
      return { kind: 'dead', report: { ...failure, reason: 'failed' } };

    const restMs = cannotStart ? health.rest() : health.failed(held.job.ticket, timing.ranMs ?? 0);
    if (restMs) log?.warn({}, `This machine keeps failing, and takes no job for ${duration(restMs / 1000)}. ${detail}`);
    return cannotStart ? { kind: 'unstarted' } : failedAttempt(failure, job.attempt, pinning.settings);
  }

  /** The router publishes the event of a dead letter, once it is stored. */
  private report(held: Held, outcome: Outcome | undefined, timing: Omit<Failure, 'detail'>): void {
    const { broker, log } = this.parts;
    const { id } = held.job;
    const facts = { job: id };
    if (outcome?.kind === 'done') {
      log?.info(facts, `Done with ${id} in ${duration((timing.ranMs ?? 0) / 1000)}.`);
    } else if (outcome?.kind === 'retry') {
      const { detail } = outcome.failure;
      broker.publishEvent({ ...eventOf(held, 'retry', timing), detail });
      log?.warn(facts, `${id} will be retried in ${duration(outcome.delayMs / 1000)}. ${detail}`);
      this.parts.onRetry(outcome.delayMs);
    } else if (outcome?.kind === 'dead')
      log?.warn(facts, `${id} is dead-lettered as ${outcome.report.reason}. ${outcome.report.detail}`);
    else if (outcome) log?.info(facts, `Handed ${id} back.`);
    else
      log?.warn(facts, `Gave up ${id}: it was cancelled, or is another worker's now. "render-router why" says which.`);
  }
}
