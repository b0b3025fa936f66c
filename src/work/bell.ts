import type { Broker } from '../farm/broker.ts';
import type { Subscription } from '../nats/client.ts';

/**
 * How a worker hears of new jobs. It is in one of three modes.
 *
 * - `idle`: it has a free slot. One idle worker of the pool hears each ring, so a job's cost does not grow with the pool.
 * - `hot`: it runs very short jobs, and hears every ring, since it does not ask every priority each time.
 * - `deaf`: it has no free slot, and asks every priority when it has one.
 */
export class Bell {
  mode: 'idle' | 'hot' | 'deaf' = 'deaf';
  private subscription: Subscription | undefined;
  private readonly broker: Broker;
  private readonly source: string;
  private readonly onRing: () => void;

  constructor(broker: Broker, stream: string, onRing: () => void) {
    this.broker = broker;
    this.source = broker.names.tierStream(stream);
    this.onRing = onRing;
  }

  /** Whether that was a change. */
  set(mode: Bell['mode']): boolean {
    if (mode === this.mode) return false;
    const { broker, subscription } = this;
    this.mode = mode;
    const options = { queue: mode === 'idle' ? 'idle' : undefined, callback: () => this.onRing() };
    this.subscription = mode === 'deaf' ? undefined : broker.nc.subscribe(broker.names.bell(this.source), options);
    subscription?.unsubscribe();
    return true;
  }

  /** Wakes another idle worker. */
  ring(): void {
    this.broker.ring(this.source);
  }
}
