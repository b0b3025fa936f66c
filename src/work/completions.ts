import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Broker } from '../broker/connect.ts';
import type { JobEvent } from '../job/events.ts';
import type { Priority } from '../job/priority.ts';
import { sleep } from '../system/async.ts';

const CONFIRM_AFTER_MS = 20;
const EVENTS_A_TURN = 64;
/** With this many acks, it pays to send the pull ahead in a write of its own. */
const MANY_ACKS = 8;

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
  private readonly broker: Broker;

  constructor(broker: Broker) {
    this.broker = broker;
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
  sendBehindPull(): void {
    if (this.unsent.length < MANY_ACKS) this.send();
    else queueMicrotask(() => this.send());
  }

  async flush(): Promise<void> {
    await this.confirming;
  }

  giveUp(): void {
    this.givenUp = true;
  }

  private send(): void {
    if (this.broker.connected) for (const reply of this.unsent) this.broker.nc.publish(reply);
    this.unsent = [];
  }

  private async confirmAll(): Promise<void> {
    while (this.unconfirmed.size > 0) {
      await sleep(CONFIRM_AFTER_MS);
      this.send();
      const [groups, events] = [[...this.unconfirmed.values()], this.events];
      [this.unconfirmed, this.events] = [new Map<Priority, string[]>(), []];
      while (!(await this.confirm(groups)) && !this.givenUp) await sleep(250);
      await this.publish(events);
    }
    this.confirming = undefined;
  }

  /** A few in each turn of the event loop, so that they use the time in which the worker waits for a pull. */
  private async publish(events: JobEvent[]): Promise<void> {
    for (let start = 0; start < events.length; start += EVENTS_A_TURN) {
      if (start > 0) await nextTurn();
      for (const event of events.slice(start, start + EVENTS_A_TURN)) this.broker.publishEvent(event);
    }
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
