const QUICK_MS = 10_000;
const TOLERATED = 5;
const REST_MS = { first: 500, most: 30_000, firstBenched: 5000, mostBenched: 300_000 };
/** Another host's success counts from a little before the failures began. */
const SUCCESS_COUNTS_MS = 60_000;

/**
 * Keeps a broken machine from eating the queue. It is in one of three modes.
 *
 * - Well: it takes jobs for every slot.
 * - Resting, after five different jobs in a row have failed quickly: it tries one at a time, with growing pauses.
 * - Benched, after five of any length while another host finishes its own: the same with longer pauses, and its
 *   failures cost the jobs nothing.
 */
export class NodeHealth {
  readonly counts = { done: 0, failed: 0 };
  doneAt: number | undefined;
  /** Its last failure, while it is benched. */
  sick: string | undefined;
  private readonly streak = new Set<string>();
  private streakSince = 0;
  private quickFailures = 0;
  private lastFailure = '';
  private restMs = 0;
  private restUntil = 0;
  private trialSince: number | undefined;

  /** How long to take no job. */
  get waitMs(): number {
    return this.restMs === 0 ? 0 : this.restUntil - performance.now();
  }

  /** Whether its last job failed too. */
  get isFailing(): boolean {
    return this.streak.size > 0;
  }

  get isSuspect(): boolean {
    return this.streak.size >= TOLERATED;
  }

  jobsAllowed(): number {
    if (!this.sick && this.trialSince !== undefined && performance.now() - this.trialSince > QUICK_MS) this.endRest();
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
    this.counts.done++;
    this.doneAt = performance.now();
    if (this.streak.size > 0) this.streak.clear();
    this.sick = undefined;
    this.endRest();
  }

  /** Returns the rest that this failure brings about, if any. A job that has failed elsewhere too says little of this machine. */
  failed(ticket: string, ranMs: number, detail: string, hasFailedElsewhere: boolean): number | undefined {
    this.counts.failed++;
    this.lastFailure = detail;
    if (this.streak.size === 0) this.streakSince = performance.now();
    const isNews = !hasFailedElsewhere && !this.streak.has(ticket);
    if (isNews && !this.isSuspect) this.streak.add(ticket);
    if (ranMs > QUICK_MS && !this.sick) this.endRest();
    else if (isNews) this.quickFailures++;
    return this.sick || this.quickFailures >= TOLERATED ? this.rest() : undefined;
  }

  /** Benches this machine, or ends that, by when the other hosts last finished a job. */
  compare(othersDoneMsAgo: number[]): void {
    const failingMs = performance.now() - this.streakSince + SUCCESS_COUNTS_MS;
    const isBenched = this.isSuspect && othersDoneMsAgo.some((ago) => ago < failingMs);
    if (isBenched === (this.sick !== undefined)) return;
    this.sick = isBenched ? this.lastFailure : undefined;
    [this.restMs, this.restUntil] = [0, 0];
    this.rest();
  }

  rest(): number | undefined {
    if (this.waitMs > 0) return undefined;
    const [first, most] = this.sick ? [REST_MS.firstBenched, REST_MS.mostBenched] : [REST_MS.first, REST_MS.most];
    this.restMs = Math.min(this.restMs * 2 || first, most);
    this.restUntil = performance.now() + this.restMs;
    return this.restMs;
  }

  private endRest(): void {
    [this.restMs, this.quickFailures, this.trialSince] = [0, 0, undefined];
  }
}
