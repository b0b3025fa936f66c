import type { Broker } from '../broker/connect.ts';
import type { JobEvent } from '../job/events.ts';
import type { Priority } from '../job/priority.ts';
import { sleep } from '../system/async.ts';

const CONFIRM_AFTER_MS = 20;

/**
 * Acks short jobs without waiting. A consumer takes acks in order, so one confirmed ack vouches for those before
 * it. When that confirmation fails or the connection dropped, they are all sent again. Events follow in bursts.
 */
export class Completions {
  private unsent: string[] = [];
  private unconfirmed = new Map<Priority, string[]>();
  private events: JobEvent[] = [];
  private confirming: Promise<void> | undefined;
  private mayBeLost = false;
  private givenUp = false;

  constructor(private readonly broker: Broker) {
    broker.on('down', () => (this.mayBeLost = true));
  }

  add(priority: Priority, reply: string, event: JobEvent): void {
    if (this.unsent.push(reply) === 1) setImmediate(() => this.send());
    const replies = this.unconfirmed.get(priority);
    if (replies) replies.push(reply);
    else this.unconfirmed.set(priority, [reply]);
    this.events.push(event);
    this.confirming ??= this.confirmAll();
  }

  /** Called just after a pull, this puts the acks behind it: the broker then works on them while the next jobs run. */
  send(): void {
    if (this.broker.connected) for (const reply of this.unsent) this.broker.nc.publish(reply);
    this.unsent = [];
  }

  async flush(): Promise<void> {
    await this.confirming;
  }

  giveUp(): void {
    this.givenUp = true;
  }

  private async confirmAll(): Promise<void> {
    while (this.unconfirmed.size > 0) {
      await sleep(CONFIRM_AFTER_MS);
      this.send();
      const [groups, events] = [[...this.unconfirmed.values()], this.events];
      [this.unconfirmed, this.events] = [new Map<Priority, string[]>(), []];
      while (!(await this.confirm(groups)) && !this.givenUp) await sleep(250);
      for (const event of events) this.broker.publishEvent(event);
    }
    this.confirming = undefined;
  }

  private async confirm(groups: string[][]): Promise<boolean> {
    const { nc } = this.broker;
    if (!this.broker.connected) return false;
    if (this.mayBeLost) for (const reply of [...groups, ...this.unconfirmed.values()].flat()) nc.publish(reply);
    this.mayBeLost = false;
    const answers = await Promise.allSettled(
      groups.map((replies) => nc.request(replies.at(-1) ?? '', '', { timeout: 2000 })),
    );
    this.mayBeLost ||= answers.some(({ status }) => status === 'rejected');
    return !this.mayBeLost;
  }
}
