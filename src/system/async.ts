import { setTimeout } from 'node:timers/promises';

/** Ends early, and quietly, on `signal`. */
export async function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  await setTimeout(ms, undefined, { signal }).catch(() => {});
}

/** Lets tasks wait for a change. A wake-up with no waiter is forgotten, so check the condition first. */
export class Wakeup {
  private waiters: (() => void)[] = [];

  wait(): Promise<void> {
    return new Promise((resolve) => this.waiters.push(resolve));
  }

  /** Also ends after `ms`. */
  async waitAtMost(ms: number): Promise<void> {
    const timer = globalThis.setTimeout(() => this.wake(), ms);
    await this.wait();
    clearTimeout(timer);
  }

  wake(): void {
    if (this.waiters.length === 0) return;
    const { waiters } = this;
    this.waiters = [];
    for (const resolve of waiters) resolve();
  }
}
