import { PRIORITIES } from '../job/priority.ts';
import { getMessage } from '../nats/stored.ts';
import type { Delivery } from '../nats/wire.ts';
import { refOf } from '../records/claims.ts';
import { Wakeup } from '../system/async.ts';
import { Bell } from './bell.ts';
import { Puller } from './puller.ts';
import type { Held } from './slot-table.ts';
import type { Slot, SlotParts } from './slot.ts';

/** With no bell, the pool as a whole looks this often, and each worker within these bounds. */
const LOOKS_MS = { aWorker: 500, least: 1000, most: 120_000 };
/** On a cluster a job can come just after its bell. */
const SECOND_LOOK_MS = 25;
/** A worker is hot after this many takes in a row, each this soon after the last. */
const HOT = { takes: 4, apartMs: 20 };
/** Enough turns of the microtask queue for a handler that waits for nothing to end. */
const SETTLING_TURNS = 20;

/** A worker's slots, and the loop that fills them. */
export class Crew {
  private readonly free: Slot[];
  private readonly puller: Puller;
  private readonly bell: Bell;
  private readonly changed = new Wakeup();
  private readonly parts: SlotParts;
  private readonly slots: Slot[];
  /** Jobs that came with no slot for them, on their way back. */
  private readonly returning = new Set<Promise<unknown>>();
  private heat = { takes: 0, at: 0 };
  private isStopping = false;

  constructor(parts: SlotParts, slots: Slot[]) {
    this.parts = parts;
    this.slots = slots;
    this.free = slots.toReversed();
    this.puller = new Puller(parts.broker, parts.pinning.stream, (delivery, pulledAt) =>
      this.start(delivery, pulledAt),
    );
    this.bell = new Bell(parts.broker, parts.pinning.stream, () => this.look());
  }

  /** There may be new jobs. */
  look(): void {
    this.puller.rang();
    this.changed.wake();
  }

  /** Takes jobs until `signal`, and returns when the last has ended. */
  async run(signal: AbortSignal): Promise<void> {
    const { puller, changed, bell } = this;
    for (let emptyLooks = 0; !signal.aborted;) {
      const wanted = this.jobsWanted();
      if (wanted === 0) {
        this.leaveTheIdle();
        await changed.waitAtMost(Math.max(0, this.parts.health.waitMs) || 1000);
        // Only a hot worker has heard the bell meanwhile.
        if (bell.mode === 'hot' && performance.now() - this.heat.at > HOT.apartMs) bell.set('deaf');
        continue;
      }
      if (bell.mode === 'deaf') bell.set('idle');
      if (bell.mode === 'idle') puller.rang();
      const { rings } = puller;
      const taken = await this.take(wanted);
      if (taken) {
        emptyLooks = 0;
        this.warm();
        // Jobs that end at once free their slots first, and the next pull is one large one.
        for (let turn = 0; turn < SETTLING_TURNS && this.isBusy; turn++) await Promise.resolve();
      } else if (taken === 0 && puller.rings === rings && !signal.aborted) {
        const isSecond = emptyLooks++ === 0 && (bell.mode === 'hot' || this.parts.broker.nc.info?.cluster);
        if (!isSecond && bell.set('idle')) continue;
        await changed.waitAtMost(isSecond ? SECOND_LOOK_MS : this.idleMs());
        if (puller.rings !== rings) emptyLooks = 0;
      }
    }
    this.isStopping = true;
    this.leaveTheIdle();
    bell.set('deaf');
    await puller.close();
    while (this.isBusy) await changed.wait();
    await Promise.all(this.returning);
  }

  private get isBusy(): boolean {
    return this.free.length < this.slots.length;
  }

  /** Highest priority first. Undefined when the broker did not say. */
  private async take(slots: number): Promise<number | undefined> {
    for (const priority of PRIORITIES) {
      const offer = this.parts.offers.take(priority);
      if (offer) return this.takeOffer(offer);
      const taken = this.puller.wasJustEmpty(priority) ? 0 : await this.puller.take(priority, slots);
      if (taken !== 0) return taken;
    }
    return 0;
  }

  private async takeOffer({ job, reply }: Pick<Held, 'job' | 'reply'>): Promise<number | undefined> {
    const { broker } = this.parts;
    // It is offered again for as long as it is open.
    const message = await getMessage(broker, broker.names.tierStream(job.stream), { seq: job.seq }).catch(
      () => undefined,
    );
    if (message?.time !== job.time) return undefined;
    this.start({ ...message, reply, consumerSeq: 0, pending: 0 }, -Infinity);
    return 1;
  }

  private warm(): void {
    const now = performance.now();
    this.heat = { takes: now - this.heat.at < HOT.apartMs ? this.heat.takes + 1 : 1, at: now };
    if (this.heat.takes < HOT.takes || this.bell.mode === 'hot') return;
    this.bell.set('hot');
    this.bell.ring();
  }

  /** The ring that woke this worker may have been for more jobs than it took, so it wakes the next. */
  private leaveTheIdle(): void {
    if (this.bell.mode !== 'idle') return;
    this.bell.set('deaf');
    this.bell.ring();
  }

  private idleMs(): number {
    const { aWorker, least, most } = LOOKS_MS;
    const ms = Math.min(most, this.parts.pool.size * aWorker);
    return ms > least ? ms * (0.5 + Math.random()) : least;
  }

  private jobsWanted(): number {
    const { health, pinning, broker, completions } = this.parts;
    return !pinning.takesJobs || !broker.connected || completions.isBehind
      ? 0
      : Math.min(this.free.length, health.jobsAllowed());
  }

  private start(delivery: Delivery, pulledAt: number): void {
    const { keeper, pinning, broker, health } = this.parts;
    const slot = this.isStopping ? undefined : this.free.pop();
    if (!slot) {
      // Only a pull that was taken for lost can bring such a job.
      const held = { job: refOf(pinning.stream, delivery), reply: delivery.reply, startedAt: broker.now() };
      const returned = keeper.putBack(held).finally(() => this.returning.delete(returned));
      return void this.returning.add(returned);
    }
    // A handler that blocks this thread must not keep the bell from the rest of the pool.
    if (this.free.length === 0) this.leaveTheIdle();
    const endTrial = health.beginTrial();
    void slot.run(delivery, pulledAt).then(() => {
      endTrial?.();
      this.free.push(slot);
      this.changed.wake();
    });
  }
}
