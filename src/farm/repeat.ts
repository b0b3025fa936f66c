import { messageOf } from '../job/errors.ts';
import type { Log } from '../job/log.ts';
import { sleep } from '../system/async.ts';
import { explained } from '../nats/errors.ts';
import { NewerLayoutError } from './layout.ts';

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

/**
 * Runs `pass` until `signal`, never two at once. A failure is logged once for as long as it stays the same.
 * It throws only when a newer release has taken over the farm.
 */
export async function repeat({ what, everyMs, signal, log, broker }: Repeat, pass: () => unknown): Promise<void> {
  let lastFailure: string | undefined;
  while (!signal.aborted) {
    const isUp = broker?.connected ?? true;
    try {
      if (isUp) await pass();
      lastFailure = undefined;
    } catch (error) {
      if (error instanceof NewerLayoutError) throw error;
      const failure = messageOf(explained(error));
      if (failure !== lastFailure && !signal.aborted) log.warn({}, `Cannot ${what}, and will try again: ${failure}`);
      lastFailure = failure;
    }
    const pauseMs = typeof everyMs === 'number' ? everyMs : everyMs();
    await sleep(untilBeat(isUp && lastFailure === undefined ? pauseMs : Math.max(pauseMs, RETRY_MS)), signal);
  }
}
