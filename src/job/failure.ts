import { duration } from '../text/text.ts';

/** How one attempt went wrong. */
export interface Failure {
  detail: string;
  host?: string;
  attempt?: number;
  exitCode?: number;
  signal?: string;
  /** The end of what the command wrote to each. */
  stdout?: string;
  stderr?: string;
  waitedMs?: number;
  ranMs?: number;
}

/** Asks the router to dead-letter a job of a tier stream. */
export interface FailureReport extends Failure {
  reason: 'failed' | 'attempts-exhausted' | 'expired';
}

/** How much is kept of each of a command's two streams. */
export const OUTPUT_CHARACTERS = 2000;

/** A worker in any language may send a report, so nothing in it is taken on trust. */
export function readReport(sent: Record<string, unknown>): FailureReport {
  const text = (value: unknown): string | undefined => (typeof value === 'string' && value ? value : undefined);
  const number = (value: unknown): number | undefined => (typeof value === 'number' ? value : undefined);
  return {
    reason: sent.reason === 'attempts-exhausted' || sent.reason === 'expired' ? sent.reason : 'failed',
    detail: text(sent.detail) ?? 'The worker reported a permanent failure.',
    host: text(sent.host),
    attempt: number(sent.attempt),
    exitCode: number(sent.exitCode),
    signal: text(sent.signal),
    stdout: text(sent.stdout)?.slice(-OUTPUT_CHARACTERS),
    stderr: text(sent.stderr)?.slice(-OUTPUT_CHARACTERS),
    waitedMs: number(sent.waitedMs),
    ranMs: number(sent.ranMs),
  };
}

export function expiryReport(ttlMs: number): FailureReport {
  return { reason: 'expired', detail: `It was still waiting ${duration(ttlMs / 1000)} (ttl) after it was accepted.` };
}
