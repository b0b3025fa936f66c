import type { Broker } from '../broker/connect.ts';
import { sleep } from '../broker/loop.ts';
import type { Priority } from '../job/priority.ts';

const CONFIRM_AFTER_MS = 25;

/**
 * Acks short jobs without waiting. A consumer takes acks in order, so one confirmed ack vouches for those before
 * it. When that confirmation fails or the connection dropped, they are all sent again.
 */
export class Acks {
  private unconfirmed = new Map<Priority, string[]>();
  private confirming: Promise<void> | undefined;
  private mayBeLost = false;
  private givenUp = false;

  constructor(private readonly broker: Broker) {
    broker.on('down', () => (this.mayBeLost = true));
  }

  send(priority: Priority, reply: string): void {
    this.broker.nc.publish(reply);
    const replies = this.unconfirmed.get(priority);
    if (replies) replies.push(reply);
    else this.unconfirmed.set(priority, [reply]);
    this.confirming ??= this.confirmAll();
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
      const groups = [...this.unconfirmed.values()];
      this.unconfirmed = new Map();
      while (!(await this.confirm(groups)) && !this.givenUp) await sleep(250);
    }
    this.confirming = undefined;
  }

  private async confirm(groups: string[][]): Promise<boolean> {
    const { nc } = this.broker;
    if (!this.broker.connected) return false;
    const sendAgain = this.mayBeLost;
    if (sendAgain) for (const reply of [...groups, ...this.unconfirmed.values()].flat()) nc.publish(reply);
    this.mayBeLost = false;
    const answers = await Promise.allSettled(
      groups.map((replies) => nc.request(replies.at(-1) ?? '', '', { timeout: 2000 })),
    );
    this.mayBeLost ||= answers.some(({ status }) => status === 'rejected');
    return !this.mayBeLost;
  }
}
