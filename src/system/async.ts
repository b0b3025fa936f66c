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

/** Runs tasks one at a time, in the order in which they came. */
export class Turns {
  private last: Promise<unknown> = Promise.resolve();

  take<Result>(task: () => Result | Promise<Result>): Promise<Result> {
    const result = this.last.then(task);
    // Its caller gets the error, and the next task still has its turn.
    this.last = result.catch(() => {});
    return result;
  }
}

/** Gives callers a run of `task` that begins after their call. Those who come while one runs share the next. */
export function coalesced<Result>(task: () => Promise<Result>): () => Promise<Result> {
  const turns = new Turns();
  let waiting: Promise<Result> | undefined;
  return () =>
    (waiting ??= turns.take(() => {
      waiting = undefined;
      return task();
    }));
}

/** Whether `work` has ended within `ms`. It goes on if not. */
export async function endsWithin(work: Promise<unknown>, ms: number): Promise<boolean> {
  const { promise: late, resolve } = Promise.withResolvers<boolean>();
  const timer = globalThis.setTimeout(() => resolve(false), ms);
  const ended = (): boolean => true;
  return Promise.race([work.then(ended, ended), late]).finally(() => clearTimeout(timer));
}

export function* slicesOf<Item>(items: readonly Item[], size: number): Generator<Item[]> {
  for (let start = 0; start < items.length; start += size) yield items.slice(start, start + size);
}

/** What `work` gives, or undefined if `signal` comes first. It goes on then. */
export function untilAborted<Result>(work: Promise<Result>, signal: AbortSignal): Promise<Result | undefined> {
  return new Promise((resolve, reject) => {
    const stop = (): void => resolve(undefined);
    signal.addEventListener('abort', stop);
    work
      .then(resolve, reject)
      .finally(() => signal.removeEventListener('abort', stop))
      .catch(reject);
    if (signal.aborted) stop();
  });
}
