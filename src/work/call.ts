import type { RunningJob, StopReason } from './job.ts';
import { STOP_GRACE_MS } from './outcome.ts';

const LONGEST_TIMER_MS = 2 ** 31 - 1;

export type CallResult = { error: unknown } | { returned: unknown };

/** One call of the handler. */
export class HandlerCall {
  /** Resolves when the handler has ended, or has ignored its signal for too long. */
  readonly result: Promise<CallResult>;
  /** Resolves only when the handler has ended. */
  readonly ended: Promise<void>;
  private readonly timeout: NodeJS.Timeout;
  private readonly resolve: (result: CallResult) => void;
  readonly job: RunningJob;

  constructor(job: RunningJob, handler: (job: RunningJob) => unknown, timeoutMs: number) {
    this.job = job;
    ({ promise: this.result, resolve: this.resolve } = Promise.withResolvers<CallResult>());
    this.timeout = setTimeout(() => this.stop('timeout'), Math.min(timeoutMs, LONGEST_TIMER_MS));
    this.ended = this.run(handler);
  }

  stop(reason: StopReason): void {
    clearTimeout(this.timeout);
    this.job.stop(reason);
    setTimeout(() => this.resolve({ error: this.job.signal.reason }), STOP_GRACE_MS).unref();
  }

  private async run(handler: (job: RunningJob) => unknown): Promise<void> {
    try {
      this.resolve({ returned: await handler(this.job) });
    } catch (error) {
      this.resolve({ error });
    }
    clearTimeout(this.timeout);
  }
}
