import { messageOf } from '../job/errors.ts';
import type { Failure, FailureReport } from '../job/failure.ts';
import { type Attempt, RESULT_BYTES } from '../job/record.ts';
import type { StreamSettings } from '../rules/farm.ts';
import { count, duration, printable } from '../text/text.ts';
import { retryDelayMs } from './backoff.ts';

/** How an attempt ended. */
export type Outcome = (
  | { kind: 'done'; result?: unknown; detail?: string }
  /** `isFree`: the machine is blamed, and not the job. */
  | { kind: 'retry'; failure: Failure; delayMs: number; isFree?: boolean }
  | { kind: 'dead'; failure: Failure; report: FailureReport }
  /** It goes back at no cost in attempts. */
  | { kind: 'unstarted' }
) & { output?: string };

export function endedAttempt(attempt: Attempt, outcome: Outcome): Attempt {
  const { output } = outcome;
  if (outcome.kind === 'done') return { ...attempt, outcome: 'done', output };
  if (outcome.kind === 'unstarted') return { ...attempt, outcome: 'handed-back', output };
  const { detail, exitCode, signal } = outcome.failure;
  return { ...attempt, outcome: 'failed', detail, exitCode, signal, output };
}

/** The job is done whatever its handler returned. What cannot be kept is named instead. */
export function doneWith(returned: unknown): Outcome {
  if (returned === undefined) return { kind: 'done' };
  try {
    if (returned instanceof UnusableResult) throw returned;
    const isLarge = ArrayBuffer.isView(returned) && returned.byteLength > RESULT_BYTES;
    const json = isLarge ? undefined : (JSON.stringify(returned) as string | undefined);
    if (isLarge || Buffer.byteLength(json ?? '') > RESULT_BYTES) throw new UnusableResult(TOO_LARGE);
    return { kind: 'done', result: json === undefined ? undefined : JSON.parse(json) };
  } catch (error) {
    return { kind: 'done', detail: `Its result is not kept: ${printable(messageOf(error), 200)}.` };
  }
}

export class UnusableResult extends Error {}

export const TOO_LARGE = `it is over ${RESULT_BYTES} bytes`;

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
