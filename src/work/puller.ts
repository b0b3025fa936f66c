import type { Broker } from '../farm/broker.ts';
import { PRIORITIES, type Priority } from '../job/priority.ts';
import type { Msg, Subscription } from '../nats/client.ts';
import { type Delivery, deliveryOf, pullSubject } from '../nats/wire.ts';
import { Wakeup } from '../system/async.ts';

/** A pull is lost when its consumer's leader changes. */
const UNANSWERED_MS = 500;
/** Between very short jobs, a priority that was just empty is not asked again unless the bell has rung. */
const EMPTY_FOR_MS = 20;

interface Pull {
  inbox: string;
  left: number;
  sentAt: number;
  answered: boolean;
}

/** Takes jobs for free slots only, highest priority first. No pull stays open, so no job is ever prefetched. */
export class Puller {
  private readonly source: string;
  private readonly emptyUntil = new Map<Priority, number>();
  private readonly ended = new Wakeup();
  private inbox = '';
  private subscription: Subscription | undefined;
  private pull: Pull | undefined;
  private pulls = 0;
  /** How often the bell has rung. */
  rings = 0;
  private readonly broker: Broker;
  private readonly onJob: (delivery: Delivery, pulledAt: number) => void;

  constructor(broker: Broker, stream: string, onJob: (delivery: Delivery, pulledAt: number) => void) {
    this.broker = broker;
    this.onJob = onJob;
    this.source = broker.names.tierStream(stream);
  }

  /** There are new jobs. */
  rang(): void {
    this.rings++;
    this.emptyUntil.clear();
  }

  /** Returns how many jobs it passed to `onJob`, or undefined when the broker did not answer. */
  async take(slots: number): Promise<number | undefined> {
    for (const priority of PRIORITIES) {
      if (performance.now() < (this.emptyUntil.get(priority) ?? 0)) continue;
      const { rings } = this;
      const pull = await this.pullFrom(priority, slots);
      if (!pull.answered) return undefined;
      if (pull.left > 0 && rings === this.rings) this.emptyUntil.set(priority, pull.sentAt + EMPTY_FOR_MS);
      if (pull.left < slots) return slots - pull.left;
    }
    return 0;
  }

  /** Withdraws any open pull. Jobs already on their way still arrive. */
  async close(): Promise<void> {
    const { subscription } = this;
    this.subscription = undefined;
    if (this.broker.connected) await subscription?.drain().catch(() => {});
    else subscription?.unsubscribe();
  }

  private async pullFrom(priority: Priority, slots: number): Promise<Pull> {
    if (!this.subscription) {
      this.inbox = this.broker.newInbox();
      this.subscription = this.broker.nc.subscribe(`${this.inbox}.*`, {
        callback: (error, message) => (error ? undefined : this.receive(message)),
      });
    }
    const pull = (this.pull = {
      inbox: `${this.inbox}.${++this.pulls}`,
      left: slots,
      sentAt: performance.now(),
      answered: false,
    });
    this.broker.nc.publish(pullSubject(this.source, priority), `{"batch":${slots},"no_wait":true}`, {
      reply: pull.inbox,
    });
    await this.ended.waitAtMost(UNANSWERED_MS);
    if (!pull.answered) await this.close();
    this.pull = undefined;
    return pull;
  }

  private receive(message: Msg): void {
    const { pull } = this;
    const { reply } = message;
    if (reply) this.onJob(deliveryOf(message, reply), pull?.sentAt ?? -Infinity);
    if (!pull || (reply ? --pull.left > 0 : message.subject !== pull.inbox)) return;
    pull.answered = true;
    this.ended.wake();
  }
}
