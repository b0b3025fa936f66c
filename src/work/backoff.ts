const MAX_RETRY_DELAY_MS = 3_600_000;

/** `retry_delay` after the first attempt, then doubled up to an hour, with up to a quarter more at random. */
export function retryDelayMs(firstMs: number, attempt: number): number {
  return Math.min(firstMs * 2 ** (attempt - 1), Math.max(firstMs, MAX_RETRY_DELAY_MS)) * (1 + Math.random() / 4);
}

const QUICK_MS = 10_000;
const TOLERATED = 5;
const REST_MS = { first: 500, most: 30_000 };

/** Slows a machine that fails one job after another, so that healthy ones get the queue. */
export class NodeHealth {
  private readonly failedJobs = new Set<string>();
  private restMs = 0;
  private restUntil = 0;
  private trialSince: number | undefined;

  /** How long to take no job. */
  get waitMs(): number {
    return this.restMs === 0 ? 0 : this.restUntil - performance.now();
  }

  /** After a rest it tries one job at a time, until one succeeds or lasts. */
  jobsAllowed(): number {
    if (this.trialSince !== undefined && performance.now() - this.trialSince > QUICK_MS) this.succeeded();
    if (this.restMs === 0) return Infinity;
    return Number(this.waitMs <= 0 && this.trialSince === undefined);
  }

  /** For a job that starts in doubt, returns what to call when it has ended. */
  beginTrial(): (() => void) | undefined {
    if (this.restMs === 0) return undefined;
    const since = (this.trialSince = performance.now());
    return () => {
      if (this.trialSince === since) this.trialSince = undefined;
    };
  }

  succeeded(): void {
    if (this.failedJobs.size > 0) this.failedJobs.clear();
    this.restMs = 0;
    this.trialSince = undefined;
  }

  /** Returns the rest that this failure brings about, if any. */
  failed(ticket: string, ranMs: number): number | undefined {
    if (ranMs > QUICK_MS) this.succeeded();
    else if (this.failedJobs.size < TOLERATED) this.failedJobs.add(ticket);
    return this.failedJobs.size < TOLERATED ? undefined : this.rest();
  }

  rest(): number | undefined {
    if (this.waitMs > 0) return undefined;
    this.restMs = Math.min(this.restMs * 2 || REST_MS.first, REST_MS.most);
    this.restUntil = performance.now() + this.restMs;
    return this.restMs;
  }
}
