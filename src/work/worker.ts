import { once } from 'node:events';
import { hostname } from 'node:os';
import { type Broker, connectBroker } from '../farm/broker.ts';
import { repeat } from '../farm/repeat.ts';
import { UsageError } from '../job/errors.ts';
import type { Log } from '../job/log.ts';
import { NAME_PATTERN } from '../job/names.ts';
import { nuid } from '../nats/client.ts';
import { explained } from '../nats/errors.ts';
import { BROKER_OPTIONS, type BrokerOptions, withEnvironment } from '../nats/options.ts';
import type { LiveOutput } from '../records/questions.ts';
import type { Rules } from '../rules/decide.ts';
import { sleep } from '../system/async.ts';
import { checkOptionNames } from '../text/suggest.ts';
import { quote } from '../text/text.ts';
import { Completions } from './completions.ts';
import { Crew } from './crew.ts';
import { FirstRuns } from './first-runs.ts';
import { NodeHealth } from './health.ts';
import type { Handler, RunningJob } from './job.ts';
import { Keeper } from './keeper-client.ts';
import { Offers } from './offers.ts';
import { Pinning } from './pinning.ts';
import { Pool } from './pool.ts';
import { SlotTable } from './slot-table.ts';
import { Slot } from './slot.ts';

export const MAX_CONCURRENCY = 1024;

export interface WorkerOptions extends BrokerOptions {
  /** The one stream to serve, as routes.yaml names it. */
  stream: string;
  handler: Handler;
  /** What this machine has, such as `{ vram_gb: 48 }`. It must meet the stream's `requires`. */
  has?: Record<string, number>;
  /** Jobs at once. Default: 1. */
  concurrency?: number;
  /** This machine's name. Default: its hostname. */
  host?: string;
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

/** How long a stopping worker, whose jobs have ended, waits for an absent broker to take their ends. */
const LAST_WORDS_WITHIN_MS = 5000;
const POOL_KNOWN_FOR_MS = 10_000;

/** An edit is announced too, so a large pool need not ask as often. */
const RULES_MS = { least: 2000, aWorker: 20, most: 20_000 };
const NO_LOG: Log = { info() {}, warn() {}, error() {} };

class PinnedWorker implements Worker {
  readonly closed: Promise<void>;
  readonly keeper: Keeper;
  private readonly slots: Slot[];
  private readonly crew: Crew;
  private readonly completions: Completions;
  private readonly stopping = new AbortController();
  private readonly log: Log;
  private readonly health = new NodeHealth();
  private readonly pool: Pool;
  private readonly offers: Offers;
  private readonly ended = new AbortController();
  private wasDropped = false;
  private wasDrained = false;
  private failure: Error | undefined;
  private readonly broker: Broker;
  private readonly pinning: Pinning;

  constructor(broker: Broker, pinning: Pinning, options: Options) {
    this.broker = broker;
    this.pinning = pinning;
    const { stream, concurrency = 1, log } = options;
    const [{ host }, workerId] = [pinning, nuid.next()];
    const { signal } = this.stopping;
    this.pool = new Pool(broker, stream, host);
    const leaseMs = (): number => pinning.settings.leaseMs;
    this.offers = new Offers(
      { broker, stream, host, pool: this.pool, leaseMs, onOffer: () => this.crew.look() },
      signal,
    );
    const table = SlotTable.withSlots(concurrency);
    this.log = log ?? NO_LOG;
    this.completions = new Completions(broker, stream, () => this.crew.look());
    this.keeper = new Keeper(
      {
        options: withEnvironment(options),
        stream,
        host,
        workerId,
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
      host,
      health: this.health,
      pool: this.pool,
      offers: this.offers,
      stopping: once(signal, 'abort'),
      checkHealth: () => this.checkHealth(),
      handler: (job: RunningJob) => options.handler(job, pinning.rules),
      onRetry: (delayMs: number) =>
        void setTimeout(
          () => broker.ring(broker.names.tierStream(stream)),
          Math.min(delayMs + 15, 2 ** 31 - 1),
        ).unref(),
    };
    this.slots = Array.from({ length: concurrency }, (_, index) => new Slot(parts, index));
    this.crew = new Crew(parts, this.slots);
    // If this fails, the next round of reading the rules finds the same.
    broker.listen(broker.names.rollCall('workers'), signal, ({ host: named, rules }) => {
      if (rules || named === host.toLowerCase()) this.followRules().catch(() => {});
    });
    broker.listen(broker.names.output(stream, workerId), this.ended.signal, ({ id, from }): LiveOutput | null => {
      const job = this.slots.find((slot) => slot.job?.id === id)?.job;
      return job ? { ...job.output.since(Number(from) || 0, 'stdout', 'stderr'), attempt: job.attempt } : null;
    });
    broker.on('up', () => this.crew.look());
    broker.on('refused', (error) => this.fail(error));
    this.closed = this.run();
  }

  async close({ handBack = false } = {}): Promise<void> {
    this.stopping.abort();
    this.updateKeeper();
    if (handBack) {
      for (const slot of this.slots) slot.handBack();
      this.hurry();
    }
    this.crew.look();
    // A failure is reported through `closed`.
    await this.closed.catch(() => {});
  }

  private hurry(): void {
    this.keeper.tell({ kind: 'hurry' });
    this.completions.giveUp();
  }

  /** A stopping worker that has nothing left to render does not wait out an outage. Its jobs then run again. */
  private async hurryThroughAnOutage(ended: AbortSignal): Promise<void> {
    for (let lastUseAt = performance.now(); !ended.aborted; await sleep(100, ended)) {
      if (this.broker.connected || this.slots.some(({ job }) => job)) lastUseAt = performance.now();
      if (performance.now() - lastUseAt > LAST_WORDS_WITHIN_MS) return this.hurry();
    }
  }

  private async checkHealth(freshMs?: number): Promise<void> {
    const { health, pool } = this;
    const wasSick = health.sick !== undefined;
    await pool.refresh(freshMs);
    health.compare(pool.othersDoneMsAgo());
    if (health.sick && !wasSick)
      this.log.error({}, `This machine is benched: it fails jobs while others finish theirs. ${health.sick}`);
    const doneMsAgo = health.doneAt === undefined ? undefined : Math.round(performance.now() - health.doneAt);
    this.keeper.tell({
      kind: 'health',
      health: { ...health.counts, doneMsAgo, sick: health.sick, drained: this.pinning.isDrained },
    });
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
      {
        what: 'read the rules',
        everyMs: () => Math.min(RULES_MS.most, Math.max(RULES_MS.least, this.pool.size * RULES_MS.aWorker)),
        signal,
        log: this.log,
        broker: this.broker,
      },
      () => this.followRules(),
    ).catch((error: Error) => {
      // Running jobs still finish: their acks mean the same in any layout.
      this.failure ??= error;
      void this.close();
    });
    const { ended } = this;
    void once(signal, 'abort').then(() => this.hurryThroughAnOutage(ended.signal));
    await this.crew.run(signal);
    await Promise.all([this.completions.flush(), this.offers.withdraw(), following]);
    ended.abort();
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
    await this.checkHealth(this.health.isSuspect ? 0 : POOL_KNOWN_FOR_MS);
    const { isDropped, isDrained, stream } = this.pinning;
    if (isDropped && !this.wasDropped)
      this.log.warn(
        {},
        `${stream} is no longer in routes.yaml. This worker finishes the jobs that it still has, and will get no new ones.`,
      );
    if (isDrained !== this.wasDrained) {
      this.log.info(
        {},
        isDrained
          ? 'This host is drained: running jobs finish, and no more are taken.'
          : 'This host is no longer drained.',
      );
      this.crew.look();
    }
    [this.wasDropped, this.wasDrained] = [isDropped, isDrained];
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
  if (options.host !== undefined && !/^[^\s\p{C}]{1,200}$/u.test(options.host))
    throw new UsageError('A host is one word, of up to 200 characters.');
  const broker = await connectBroker(options, { pool: stream });
  const pinning = await Pinning.to(broker, stream, options.host ?? hostname(), has).catch(async (error: unknown) => {
    await broker.close();
    throw explained(error);
  });
  const worker = new PinnedWorker(broker, pinning, options);
  await Promise.race([worker.keeper.ready.catch(() => worker.closed), worker.closed]);
  return worker;
}

/** Starts a worker that serves one stream. It resolves once the worker is taking jobs. */
export async function createWorker(options: WorkerOptions): Promise<Worker> {
  checkOptionNames(options, ['stream', 'handler', 'has', 'concurrency', 'host', 'log', ...BROKER_OPTIONS]);
  if (typeof options.stream !== 'string') throw new UsageError('createWorker needs the name of a stream.');
  if (typeof options.handler !== 'function') throw new UsageError('createWorker needs a handler function.');
  return startWorker({ ...options, handler: (job) => options.handler(job) });
}
