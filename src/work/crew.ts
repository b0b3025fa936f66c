import type { Delivery } from '../nats/wire.ts';
import { Wakeup } from '../system/async.ts';
import { Puller } from './puller.ts';
import type { Slot, SlotParts } from './slot.ts';

/** Redeliveries ring no bell, and on a cluster a job can come just after its bell. */
const IDLE_LOOKS_MS = [25, 1000];
/** Enough turns of the microtask queue for a handler that waits for nothing to end. */
const SETTLING_TURNS = 20;

/** A worker's slots, and the loop that fills them. */
export class Crew {
  private readonly free: Slot[];
  private readonly puller: Puller;
  private readonly changed = new Wakeup();
  private readonly parts: SlotParts;
  private readonly slots: Slot[];

  constructor(parts: SlotParts, slots: Slot[]) {
    this.parts = parts;
    this.slots = slots;
    this.free = slots.toReversed();
    this.puller = new Puller(parts.broker, parts.pinning.stream, (delivery, pulledAt) =>
      this.start(delivery, pulledAt),
    );
  }

  /** There may be new jobs. */
  look(): void {
    this.puller.rang();
    this.changed.wake();
  }

  /** Takes jobs until `signal`, and returns when the last has ended. */
  async run(signal: AbortSignal): Promise<void> {
    const { puller, changed } = this;
    let emptyLooks = 0;
    while (!signal.aborted) {
      const wanted = this.jobsWanted();
      if (wanted === 0) {
        await changed.waitAtMost(Math.max(0, this.parts.health.waitMs) || 1000);
        continue;
      }
      const { rings } = puller;
      if ((await puller.take(wanted)) !== 0 || puller.rings !== rings) {
        emptyLooks = 0;
        // Jobs that end at once free their slots first, and the next pull is one large one.
        for (let turn = 0; turn < SETTLING_TURNS && this.isBusy; turn++) await Promise.resolve();
      } else if (!signal.aborted) {
        await changed.waitAtMost(IDLE_LOOKS_MS[Math.min(emptyLooks++, IDLE_LOOKS_MS.length - 1)] ?? 0);
        if (puller.rings !== rings) emptyLooks = 0;
      }
    }
    await puller.close();
    while (this.isBusy) await changed.wait();
  }

  private get isBusy(): boolean {
    return this.free.length < this.slots.length;
  }

  private jobsWanted(): number {
    const { health, pinning, broker } = this.parts;
    return pinning.shortfall || !broker.connected ? 0 : Math.min(this.free.length, health.jobsAllowed());
  }

  private start(delivery: Delivery, pulledAt: number): void {
    const slot = this.free.pop();
    // Only a pull that was given up can bring a job with no slot.
    if (!slot) return this.parts.broker.nc.publish(delivery.reply, '-NAK');
    const endTrial = this.parts.health.beginTrial();
    void slot.run(delivery, pulledAt).then(() => {
      endTrial?.();
      this.free.push(slot);
      this.changed.wake();
    });
  }
}
