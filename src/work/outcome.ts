import type { Failure, FailureReport } from '../job/failure.ts';
import { count, duration } from '../text/text.ts';
import type { StreamSettings } from '../rules/farm.ts';
import { retryDelayMs } from './backoff.ts';

/** How an attempt ended. */
export type Outcome =
  | { kind: 'done' }
  | { kind: 'retry'; failure: Failure; delayMs: number }
  | { kind: 'dead'; failure: Failure; report: FailureReport }
  /** It goes back at no cost in attempts. */
  | { kind: 'unstarted' };

export type Timing = Pick<Failure, 'attempt' | 'host' | 'waitedMs'> & { ranMs: number };

/** How long a handler may take to heed its signal before its job is settled without it. */
export const STOP_GRACE_MS = 15_000;

export function timeoutDetail({ timeoutMs }: StreamSettings): string {
  return `It ran past the timeout of ${duration(timeoutMs / 1000)}.`;
}

export function failedAttempt(failure: Failure, attempt: number, settings: StreamSettings): Outcome {
  if (attempt < settings.attempts)
    return { kind: 'retry', failure, delayMs: retryDelayMs(settings.retryDelayMs, attempt) };
  const detail = `No attempts are left after ${count(attempt, 'attempt')}. The last: ${failure.detail}`;
  return { kind: 'dead', failure, report: { ...failure, reason: 'attempts-exhausted', detail } };
}
