import { type Broker, connectBroker } from '../farm/broker.ts';
import { explained } from '../nats/errors.ts';
import { repeat } from '../farm/repeat.ts';
import { BROKER_OPTIONS, type BrokerOptions, withEnvironment } from '../nats/options.ts';
import { UsageError } from '../job/errors.ts';
import type { Log } from '../job/log.ts';
import { NAME_PATTERN } from '../job/names.ts';
import { checkOptionNames } from '../text/suggest.ts';
import { quote } from '../text/text.ts';
import type { Rules } from '../rules/decide.ts';
import { Completions } from './completions.ts';
import { NodeHealth } from './backoff.ts';
import { Crew } from './crew.ts';
import { FirstRuns } from './first-runs.ts';
import type { Handler, RunningJob } from './job.ts';
import { Keeper } from './keeper-client.ts';
import { Pinning } from './pinning.ts';
import { Slot } from './slot.ts';
import { SlotTable } from './slot-table.ts';

export const MAX_CONCURRENCY = 1024;

export interface WorkerOptions extends BrokerOptions {
  /** The one stream to serve, as routes.yaml names it. */
  stream: string;
  handler: Handler;
  /** What this machine has, such as `{ vram_gb: 48 }`. It must meet the stream's `requires`. */
  has?: Record<string, number>;
  /** Jobs at once. Default: 1. */
  concurrency?: number;
  /** A pino logger, or anything with its `info`, `warn` and `error`. Default: no log. */
  log?: Log;
}

export interface Worker {
  /** Takes no more jobs and lets the running ones finish. With `handBack`, stops them and returns them for free. */
  close(options?: { handBack?: boolean }): Promise<void>;
  /** Resolves after `close`. Rejects if the worker cannot go on, as when the broker refuses it a permission. */
  readonly closed: Promise<void>;
}

type Options = Omit<WorkerOptions, 'handler'> & { handler: (job: RunningJob, rules: Rules) => unknown };

const NO_LOG: Log = { info() {}, warn() {}, error() {} };

class PinnedWorker implements Worker {
  readonly closed: Promise<void>;
  readonly keeper: Keeper;
  private readonly slots: Slot[];
  private readonly crew: Crew;
  private readonly completions: Completions;
  private readonly stopping = new AbortController();
  private readonly log: Log;
  private failure: Error | undefined;
  private readonly broker: Broker;
  private readonly pinning: Pinning;

  constructor(broker: Broker, pinning: Pinning, options: Options) {
    this.broker = broker;
    this.pinning = pinning;
    const { stream, concurrency = 1, log } = options;
    const table = SlotTable.withSlots(concurrency);
    this.log = log ?? NO_LOG;
    this.completions = new Completions(broker, stream);
    this.keeper = new Keeper(
      {
        options: withEnvironment(options),
        stream,
        settings: pinning.settings,
        slots: table.memory,
        clockOffsetMs: broker.clockOffsetMs,
      },
      { lost: (slot, reply) => this.slots[slot]?.lost(reply), failed: (error) => this.fail(error) },
    );
    const parts = {
      broker,
      firstRuns: new FirstRuns(broker),
      pinning,
      table,
      log,
      keeper: this.keeper,
      completions: this.completions,
      health: new NodeHealth(),
      handler: (job: RunningJob) => options.handler(job, pinning.rules),
      onRetry: (delayMs: number) => void setTimeout(() => this.crew.look(), delayMs + 15).unref(),
    };
    this.slots = Array.from({ length: concurrency }, (_, index) => new Slot(parts, index));
    this.crew = new Crew(parts, this.slots);
    broker.listen(broker.names.bell(broker.names.tierStream(stream)), this.stopping.signal, () => this.crew.look());
    broker.on('up', () => this.crew.look());
    broker.on('refused', (error) => this.fail(error));
    this.closed = this.run();
  }

  async close({ handBack = false } = {}): Promise<void> {
    this.stopping.abort();
    this.updateKeeper();
    if (handBack) {
      for (const slot of this.slots) slot.handBack();
      this.keeper.tell({ kind: 'hurry' });
      this.completions.giveUp();
    }
    this.crew.look();
    // A failure is reported through `closed`.
    await this.closed.catch(() => {});
  }

  private fail(error: Error): void {
    this.failure ??= error;
    void this.close({ handBack: true });
  }

  private async run(): Promise<void> {
    const { signal } = this.stopping;
    // A keeper that fails to start has called `fail`.
    await this.keeper.ready.catch(() => {});
    const following = repeat(
      { what: 'read the rules', everyMs: 2000, signal, log: this.log, broker: this.broker },
      () => this.followRules(),
    ).catch((error: Error) => {
      // Running jobs still finish: their acks mean the same in any layout.
      this.failure ??= error;
      void this.close();
    });
    await this.crew.run(signal);
    await Promise.all([this.completions.flush(), following]);
    await Promise.all([this.keeper.stop(), this.broker.close()]);
    if (this.failure) throw this.failure;
  }

  private updateKeeper(): void {
    const { settings, shortfall } = this.pinning;
    this.keeper.tell({
      kind: 'settings',
      settings,
      clockOffsetMs: this.broker.clockOffsetMs,
      takesJobs: !shortfall && !this.stopping.signal.aborted,
    });
  }

  private async followRules(): Promise<void> {
    const { settings, shortfall } = this.pinning;
    const { clockOffsetMs } = this.broker;
    await this.pinning.refresh();
    if (this.pinning.settings !== settings || this.broker.clockOffsetMs !== clockOffsetMs) this.updateKeeper();
    if (this.pinning.shortfall && this.pinning.shortfall !== shortfall)
      this.log.error({}, `Taking no jobs. ${this.pinning.shortfall}`);
  }
}

export async function startWorker(options: Options): Promise<Worker> {
  const { stream, concurrency = 1, has = {} } = options;
  if (!NAME_PATTERN.test(stream)) throw new UsageError(`${quote(stream)} cannot be a stream's name.`);
  if (!Number.isInteger(concurrency) || concurrency < 1 || concurrency > MAX_CONCURRENCY) {
    throw new UsageError(`concurrency is a whole number from 1 to ${MAX_CONCURRENCY}.`);
  }
  const broker = await connectBroker(options, { pool: stream });
  const pinning = await Pinning.to(broker, stream, has).catch(async (error: unknown) => {
    await broker.close();
    throw explained(error);
  });
  const worker = new PinnedWorker(broker, pinning, options);
  await Promise.race([worker.keeper.ready.catch(() => worker.closed), worker.closed]);
  return worker;
}

/** Starts a worker that serves one stream. It resolves once the worker is taking jobs. */
export async function createWorker(options: WorkerOptions): Promise<Worker> {
  checkOptionNames(options, ['stream', 'handler', 'has', 'concurrency', 'log', ...BROKER_OPTIONS]);
  if (typeof options.stream !== 'string') throw new UsageError('createWorker needs the name of a stream.');
  if (typeof options.handler !== 'function') throw new UsageError('createWorker needs a handler function.');
  return startWorker({ ...options, handler: (job) => options.handler(job) });
}
