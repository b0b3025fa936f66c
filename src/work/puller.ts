import type { Broker } from '../farm/broker.ts';
import type { Priority } from '../job/priority.ts';
import type { Msg, Subscription } from '../nats/client.ts';
import { bytesOf, type Delivery, deliveryOf, pullSubject, statusOf } from '../nats/wire.ts';
import { endsWithin, Wakeup } from '../system/async.ts';

/** A pull is lost when its consumer's leader changes. It counts as lost this long after the broker has answered a later ping. */
const LOST_AFTER_MS = 500;
/** Between very short jobs, a priority that was just empty is not asked again unless the bell has rung. */
const EMPTY_FOR_MS = 20;
/** Well under what the broker holds for one client. */
const PULL_BYTES = 8 * 1024 * 1024;

const LARGEST_JOB_BYTES = 65 * 1024 * 1024;

interface Pull {
  inbox: string;
  left: number;
  sentAt: number;
  /** 0 when it got all that it asked for. Undefined while it is open. */
  status?: number;
}

/** Takes jobs for free slots only. No pull stays open, so no job is prefetched, and none is abandoned with a job on its way. */
export class Puller {
  private readonly source: string;
  private readonly emptyUntil = new Map<Priority, number>();
  private readonly ended = new Wakeup();
  private readonly inbox: string;
  private readonly subscription: Subscription;
  private pull: Pull | undefined;
  private pulls = 0;
  private bytes = PULL_BYTES;
  /** The broker's own limits on one pull. */
  private most = { jobs: Infinity, bytes: Infinity };
  /** How often the bell has rung. */
  rings = 0;
  private readonly broker: Broker;
  private readonly onJob: (delivery: Delivery, pulledAt: number) => void;

  constructor(broker: Broker, stream: string, onJob: (delivery: Delivery, pulledAt: number) => void) {
    this.broker = broker;
    this.onJob = onJob;
    this.source = broker.names.tierStream(stream);
    this.inbox = broker.newInbox();
    this.subscription = broker.nc.subscribe(`${this.inbox}.*`, {
      callback: (error, message) => (error ? undefined : this.receive(message)),
    });
    broker.on('down', () => this.ended.wake());
  }

  /** There are new jobs, or it is not known that there are none. */
  rang(): void {
    this.rings++;
    if (this.emptyUntil.size > 0) this.emptyUntil.clear();
  }

  wasJustEmpty(priority: Priority): boolean {
    return performance.now() < (this.emptyUntil.get(priority) ?? 0);
  }

  /** Returns how many jobs it passed to `onJob`, or undefined when it is not known whether there are any. */
  async take(priority: Priority, slots: number): Promise<number | undefined> {
    const { rings, broker } = this;
    const batch = Math.min(slots, this.most.jobs);
    const bytes = Math.min(Math.max(this.bytes, broker.maxPayload * 2), this.most.bytes);
    const pull: Pull = (this.pull = { inbox: `${this.inbox}.${++this.pulls}`, left: batch, sentAt: performance.now() });
    broker.nc.publish(
      pullSubject(broker, this.source, priority),
      `{"batch":${batch},"max_bytes":${bytes},"no_wait":true}`,
      {
        reply: pull.inbox,
      },
    );
    await this.ended.waitAtMost(LOST_AFTER_MS);
    if (pull.status === undefined && broker.connected) await this.awaitLateAnswer(pull);
    this.pull = undefined;
    if (pull.status === 409 && pull.left === batch) {
      if (await this.learnLimits(priority)) return undefined;
      // The next job may be from before `max_payload` was lowered.
      this.bytes = Math.min(this.bytes * 2, LARGEST_JOB_BYTES);
      return 0;
    }
    if (pull.status && pull.status !== 409 && rings === this.rings)
      this.emptyUntil.set(priority, pull.sentAt + EMPTY_FOR_MS);
    return pull.status === undefined && pull.left === batch ? undefined : batch - pull.left;
  }

  /** Jobs that are already on their way still arrive. */
  async close(): Promise<void> {
    if (this.broker.connected) await endsWithin(this.subscription.drain(), 3000);
    this.subscription.unsubscribe();
  }

  /** A broker that is stalled or far away is waited for. */
  private async awaitLateAnswer(pull: Pull): Promise<void> {
    // A ping fails only when the connection drops, which ends the pull too.
    await Promise.race([this.broker.nc.flush().catch(() => {}), this.ended.wait()]);
    if (pull.status === undefined && this.broker.connected) await this.ended.waitAtMost(LOST_AFTER_MS);
  }

  /** Whether they have changed. A refusal says why only in words, and the consumer has the numbers. */
  private async learnLimits(priority: Priority): Promise<boolean> {
    // The next refusal asks again.
    const info = await this.broker.jsm.consumers.info(this.source, priority).catch(() => undefined);
    const { most } = this;
    if (info) this.most = { jobs: info.config.max_batch || Infinity, bytes: info.config.max_bytes || Infinity };
    return this.most.jobs !== most.jobs || this.most.bytes !== most.bytes;
  }

  private receive(message: Msg): void {
    const { pull } = this;
    const { reply } = message;
    if (reply) this.onJob(deliveryOf(message, reply), pull?.sentAt ?? -Infinity);
    if (!pull || (reply ? --pull.left > 0 : message.subject !== pull.inbox)) return;
    pull.status = reply ? 0 : statusOf(bytesOf(message).header);
    this.ended.wake();
  }
}
