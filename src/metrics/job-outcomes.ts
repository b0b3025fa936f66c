import { Counter, Histogram, type Registry } from 'prom-client';
import type { JobEvent } from '../job/events.ts';
import { isPriority, PRIORITIES } from '../job/priority.ts';
import { METRICS } from './catalog.ts';

const OUTCOMES = ['done', 'retry', 'cancelled', 'failed', 'attempts-exhausted', 'expired', 'lost'];
const SECONDS = [0.1, 1, 5, 30, 120, 600, 1800, 3600, 14_400, 86_400];

/** Counts the events of tier streams. Anyone may publish one, so only known values become labels. */
export class JobOutcomes {
  private readonly outcomes: Counter;
  private readonly waited: Histogram;
  private readonly ran: Histogram;

  constructor(registry: Registry) {
    const registers = [registry];
    this.outcomes = new Counter<string>({ ...METRICS.outcomes, registers });
    this.waited = new Histogram<string>({ ...METRICS.waited, buckets: SECONDS, registers });
    this.ran = new Histogram<string>({ ...METRICS.ran, buckets: SECONDS, registers });
  }

  /** A series that starts at zero lets `rate` see its first job. */
  expect(stream: string): void {
    for (const priority of PRIORITIES) this.outcomes.inc({ stream, priority, outcome: 'done' }, 0);
  }

  count(stream: string, { outcome = 'lost', priority = 'normal', waitedMs, ranMs }: Partial<JobEvent>): void {
    if (!OUTCOMES.includes(outcome) || !isPriority(priority)) return;
    this.outcomes.inc({ stream, priority, outcome });
    if (typeof waitedMs === 'number' && waitedMs >= 0) this.waited.observe({ stream, priority }, waitedMs / 1000);
    if (typeof ranMs === 'number' && ranMs >= 0) this.ran.observe({ stream, priority }, ranMs / 1000);
  }
}
