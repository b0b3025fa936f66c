import { setTimeout } from 'node:timers/promises';
import { messageOf } from '../job/errors.ts';
import type { Log } from '../job/log.ts';
import { explained } from './errors.ts';

/** Ends early, and quietly, on `signal`. */
export async function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  await setTimeout(ms, undefined, { signal }).catch(() => {});
}

export interface Repeat {
  /** Completes "Cannot …" in the log. */
  what: string;
  everyMs: number | (() => number);
  signal: AbortSignal;
  log: Log;
  /** Passes are left out while it is not connected. */
  broker?: { readonly connected: boolean };
}

const BEAT_MS = 250;
const RETRY_MS = 100;

/** About `ms`, but ending on a beat. Waking up is most of an idle process's work, and so its loops do it together. */
function untilBeat(ms: number): number {
  const now = performance.now();
  return ms < BEAT_MS ? ms : Math.ceil(Math.round((now + ms) / BEAT_MS) * BEAT_MS - now);
}

/** Runs `pass` until `signal`, never two at once. A failure is logged once for as long as it stays the same. */
export async function repeat({ what, everyMs, signal, log, broker }: Repeat, pass: () => unknown): Promise<void> {
  let lastFailure: string | undefined;
  while (!signal.aborted) {
    const isUp = broker?.connected ?? true;
    try {
      if (isUp) await pass();
      lastFailure = undefined;
    } catch (error) {
      const failure = messageOf(explained(error));
      if (failure !== lastFailure && !signal.aborted) log.warn({}, `Cannot ${what}, and will try again: ${failure}`);
      lastFailure = failure;
    }
    const pauseMs = typeof everyMs === 'number' ? everyMs : everyMs();
    await sleep(untilBeat(isUp && lastFailure === undefined ? pauseMs : Math.max(pauseMs, RETRY_MS)), signal);
  }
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

/** `task` on each item, `width` at a time. */
export async function inParallel<Item, Result>(
  items: readonly Item[],
  width: number,
  task: (item: Item) => Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = [];
  for (let start = 0; start < items.length; start += width) {
    results.push(...(await Promise.all(items.slice(start, start + width).map(task))));
  }
  return results;
}
