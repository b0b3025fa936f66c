import { setImmediate } from 'node:timers/promises';
import { type Broker, connectBroker, explained } from '../broker/connect.ts';
import { repeat, Wakeup } from '../broker/loop.ts';
import { type BrokerOptions, withEnvironment } from '../broker/options.ts';
import { Runs } from '../broker/runs.ts';
import type { Delivery } from '../broker/wire.ts';
import { UsageError } from '../job/errors.ts';
import type { Log } from '../job/log.ts';
import { NAME_PATTERN } from '../job/names.ts';
import { quote } from '../job/text.ts';
import type { Rules } from '../rules/decide.ts';
import { Acks } from './acks.ts';
import { NodeHealth } from './backoff.ts';
import type { Handler, RunningJob } from './job.ts';
import { Keeper } from './keeper-client.ts';
import { Pinning } from './pinning.ts';
import { Puller } from './puller.ts';
import { Slot } from './slot.ts';
import { SlotTable } from './slot-table.ts';

export const MAX_CONCURRENCY = 1024;

/** Redeliveries ring no bell, and on a cluster a job can come just after its bell. */
const IDLE_LOOKS_MS = [25, 1000];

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
  private readonly free: Slot[];
  private readonly puller: Puller;
  private readonly acks: Acks;
  private readonly health = new NodeHealth();
  private readonly changed = new Wakeup();
  private readonly stopping = new AbortController();
  private readonly log: Log;
  private failure: Error | undefined;

  constructor(
    private readonly broker: Broker,
    private readonly pinning: Pinning,
    options: Options,
  ) {
    const { stream, concurrency = 1, log } = options;
    const table = SlotTable.withSlots(concurrency);
    this.log = log ?? NO_LOG;
    this.acks = new Acks(broker);
    this.puller = new Puller(broker, stream, (delivery) => this.start(delivery));
    this.keeper = new Keeper(
      { options: withEnvironment(options), stream, settings: pinning.settings, slots: table.memory },
      { lost: (slot, reply) => this.slots[slot]?.lost(reply), failed: (error) => this.fail(error) },
    );
    const parts = {
      broker,
      runs: new Runs(broker),
      pinning,
      table,
      log,
      keeper: this.keeper,
      acks: this.acks,
      health: this.health,
      handler: (job: RunningJob) => options.handler(job, pinning.rules),
      onRetry: (delayMs: number) => void setTimeout(() => this.look(), delayMs + 15).unref(),
    };
    this.slots = Array.from({ length: concurrency }, (_, index) => new Slot(parts, index));
    this.free = this.slots.toReversed();
    broker.listen(broker.names.bell(broker.names.tierStream(stream)), this.stopping.signal, () => this.look());
    broker.on('up', () => this.look());
    broker.on('refused', (error) => this.fail(error));
    this.closed = this.run();
  }

  async close({ handBack = false } = {}): Promise<void> {
    this.stopping.abort();
    if (handBack) {
      for (const slot of this.slots) slot.handBack();
      this.keeper.tell({ kind: 'hurry' });
      this.acks.giveUp();
    }
    this.look();
    await this.closed.catch(() => {});
  }

  private fail(error: Error): void {
    this.failure ??= error;
    void this.close({ handBack: true });
  }

  private look(): void {
    this.puller.rang();
    this.changed.wake();
  }

  private start(delivery: Delivery): void {
    const slot = this.free.pop();
    // Only a pull that was given up can bring a job with no slot.
    if (!slot) return this.broker.nc.publish(delivery.reply, '-NAK');
    void slot.run(delivery).then(() => {
      this.free.push(slot);
      this.changed.wake();
    });
  }

  private async run(): Promise<void> {
    const { signal } = this.stopping;
    await this.keeper.ready.catch(() => {});
    const following = repeat(
      { what: 'read the rules', everyMs: 2000, signal, log: this.log },
      () => this.broker.connected && this.followRules(),
    );
    await this.takeJobs(signal);
    await this.puller.close();
    while (this.free.length < this.slots.length) await this.changed.wait();
    await Promise.all([this.acks.flush(), following]);
    await Promise.all([this.keeper.stop(), this.broker.close()]);
    if (this.failure) throw this.failure;
  }

  private async followRules(): Promise<void> {
    const { settings, shortfall } = this.pinning;
    await this.pinning.refresh();
    if (this.pinning.settings !== settings)
      this.keeper.tell({ kind: 'settings', settings: this.pinning.settings, isFit: !this.pinning.shortfall });
    if (this.pinning.shortfall && this.pinning.shortfall !== shortfall)
      this.log.error({}, `Taking no jobs. ${this.pinning.shortfall}`);
  }

  private async takeJobs(signal: AbortSignal): Promise<void> {
    const { puller, health } = this;
    let emptyLooks = 0;
    while (!signal.aborted) {
      const busy = this.slots.length - this.free.length;
      const wanted = health.inDoubt ? Number(busy === 0) : this.free.length;
      if (wanted === 0 || health.waitMs > 0 || this.pinning.shortfall || !this.broker.connected) {
        await this.changed.waitAtMost(health.waitMs > 0 ? health.waitMs : 1000);
        continue;
      }
      const { rings } = puller;
      const taken = await puller.take(wanted);
      if (taken !== 0 || puller.rings !== rings) {
        emptyLooks = 0;
        // Jobs that end at once free their slots first, and the next pull is one large one.
        if (this.free.length < this.slots.length && this.slots.length > 1) await setImmediate();
      } else if (!signal.aborted) {
        await this.changed.waitAtMost(IDLE_LOOKS_MS[Math.min(emptyLooks++, IDLE_LOOKS_MS.length - 1)] ?? 0);
        if (puller.rings !== rings) emptyLooks = 0;
      }
    }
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
export function createWorker(options: WorkerOptions): Promise<Worker> {
  if (typeof options.handler !== 'function') throw new UsageError('createWorker needs a handler function.');
  return startWorker({ ...options, handler: (job) => options.handler(job) });
}
