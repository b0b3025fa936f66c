import { collectDefaultMetrics, Counter, Gauge, Registry } from 'prom-client';
import type { Outgoing } from '../farm/envelope.ts';
import type { ActiveFarm } from '../farm/revisions.ts';
import type { RouterPresence } from '../farm/presence.ts';
import { type Reason, REASONS } from '../job/reasons.ts';
import type { FarmStatus } from './status.ts';
import { METRICS } from './metric-catalog.ts';
import { FarmGauges } from './farm-gauges.ts';
import { Histogram } from './histogram.ts';
import { JobOutcomes } from './job-outcomes.ts';

const DELAY_BUCKETS = [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 600];

interface RoutedJobs {
  reason: Reason | undefined;
  stream: string;
  route: string;
  jobs: number;
}

export class Metrics {
  private readonly registry = new Registry();
  private readonly registers = [this.registry];
  private readonly routedJobs = new Counter({ ...METRICS.routed, registers: this.registers });
  private readonly deadLettered = new Counter({ ...METRICS.deadLettered, registers: this.registers });
  private readonly delay = new Histogram(METRICS.routingDelay, DELAY_BUCKETS, this.registry).addSeries();
  private readonly lead = new Gauge({ ...METRICS.lead, registers: this.registers });
  private readonly revision = new Gauge({ ...METRICS.revision, registers: this.registers });
  private readonly fileInForce = new Gauge({ ...METRICS.fileInForce, registers: this.registers });
  private readonly reloadFailed = new Gauge({ ...METRICS.reloadFailed, registers: this.registers });
  private readonly farm = new FarmGauges(this.registry);
  readonly outcomes = new JobOutcomes(this.registry);
  /** By stream, then by route or reason. Labels cost too much to look up for each job, so that waits for a scrape. */
  private readonly uncounted = new Map<string, Map<string, RoutedJobs>>();
  private followedHash = '';
  readonly contentType = this.registry.contentType;

  constructor(farm: string) {
    this.registry.setDefaultLabels({ farm });
    // The default 10 ms event-loop probe would be most of an idle router's work.
    collectDefaultMetrics({ register: this.registry, eventLoopMonitoringPrecision: 500 });
    for (const reason of REASONS) this.deadLettered.inc({ reason }, 0);
  }

  text(sample: FarmStatus | undefined): Promise<string> {
    this.countTallies();
    this.farm.show(sample);
    return this.registry.metrics();
  }

  follow({ revision, rules }: ActiveFarm, self: RouterPresence, leads: boolean): void {
    this.lead.set(Number(leads));
    this.revision.set(revision.number);
    this.fileInForce.set(Number(self.rules === revision.hash));
    this.reloadFailed.set(Number(self.problem !== undefined));
    if (revision.hash === this.followedHash) return;
    this.followedHash = revision.hash;
    for (const stream of Object.keys(rules.farm.streams)) this.outcomes.counterFor(stream);
    // A series that starts at zero lets `rate` see its first job.
    for (const route of rules.farm.routes)
      if ('to' in route) this.routedJobs.inc({ stream: route.to, route: route.name }, 0);
  }

  /** Counts a confirmed batch for one stream. */
  routed(stream: string, jobs: readonly Outgoing[]): void {
    const now = Date.now();
    const tallies = this.uncounted.getOrInsertComputed(stream, () => new Map());
    for (const { acceptedMs, refusal, destination, route = '' } of jobs) {
      const reason = refusal?.reason;
      this.delay.observe(Math.max(0, now - acceptedMs) / 1000);
      const tally = tallies.get(reason ?? route);
      if (tally) tally.jobs++;
      else tallies.set(reason ?? route, { reason, stream: destination, route, jobs: 1 });
    }
  }

  movedToDeadLetters(reason: Reason): void {
    this.deadLettered.inc({ reason });
  }

  private countTallies(): void {
    for (const tallies of this.uncounted.values()) {
      for (const { reason, stream, route, jobs } of tallies.values()) {
        if (reason) this.deadLettered.inc({ reason }, jobs);
        else this.routedJobs.inc({ stream, route }, jobs);
      }
    }
    this.uncounted.clear();
  }
}
