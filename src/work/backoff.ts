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

  /** How long to take no job. */
  get waitMs(): number {
    return this.restMs === 0 ? 0 : this.restUntil - performance.now();
  }

  /** While in doubt, it tries one job at a time. */
  get inDoubt(): boolean {
    return this.restMs > 0;
  }

  succeeded(): void {
    if (this.failedJobs.size > 0) this.failedJobs.clear();
    this.restMs = 0;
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
