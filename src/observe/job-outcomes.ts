import { Counter, type Registry } from 'prom-client';
import type { JobEvent } from '../job/events.ts';
import { PRIORITIES } from '../job/priority.ts';
import { METRICS } from './metric-catalog.ts';
import { Histogram, type Series } from './histogram.ts';

const OUTCOMES = new Set(['done', 'retry', 'cancelled', 'failed', 'attempts-exhausted', 'expired', 'lost']);
/** Close enough together that a quantile of hour-long renders means something. */
const SECONDS = [
  0.1, 0.3, 1, 2, 5, 10, 30, 60, 120, 180, 300, 600, 900, 1200, 1800, 2400, 3000, 3600, 4500, 5400, 7200, 10_800,
  14_400, 21_600, 28_800, 43_200, 86_400,
];

/** The events of one stream and priority. */
interface Tally {
  labels: { stream: string; priority: string };
  /** Not yet added to the counter, whose labels cost too much to look up for each job. */
  done: number;
  waited: Series;
  ran: Series;
}

/** Counts the events of tier streams. Anyone may publish one, so only known values become labels. */
export class JobOutcomes {
  private readonly outcomes: Counter;
  private readonly waited: Histogram;
  private readonly ran: Histogram;
  private readonly tallies = new Map<string, Map<string, Tally>>();

  constructor(registry: Registry) {
    this.outcomes = new Counter<string>({ ...METRICS.outcomes, registers: [registry], collect: () => this.addDone() });
    this.waited = new Histogram(METRICS.waited, SECONDS, registry);
    this.ran = new Histogram(METRICS.ran, SECONDS, registry);
  }

  /** Returns what counts the events of `stream`. */
  counterFor(stream: string): (event: Partial<JobEvent>) => void {
    const tallies = this.tallies.getOrInsertComputed(
      stream,
      () => new Map<string, Tally>(PRIORITIES.map((priority) => [priority, this.startAtZero({ stream, priority })])),
    );
    return ({ outcome = 'lost', priority = 'normal', waitedMs, ranMs }) => {
      const tally = tallies.get(priority);
      if (!tally || !OUTCOMES.has(outcome)) return;
      if (outcome === 'done') tally.done++;
      else this.outcomes.inc({ ...tally.labels, outcome });
      if (isLength(waitedMs)) tally.waited.observe(waitedMs / 1000);
      if (isLength(ranMs)) tally.ran.observe(ranMs / 1000);
    };
  }

  /** `increase` misses a series' first job unless it has seen a zero. */
  private startAtZero(labels: Tally['labels']): Tally {
    for (const outcome of OUTCOMES) this.outcomes.inc({ ...labels, outcome }, 0);
    return { labels, done: 0, waited: this.waited.addSeries(labels), ran: this.ran.addSeries(labels) };
  }

  private addDone(): void {
    for (const tallies of this.tallies.values()) {
      for (const tally of tallies.values()) {
        this.outcomes.inc({ ...tally.labels, outcome: 'done' }, tally.done);
        tally.done = 0;
      }
    }
  }
}

function isLength(millis: unknown): millis is number {
  return typeof millis === 'number' && millis >= 0 && millis < Infinity;
}
