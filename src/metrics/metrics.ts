import { collectDefaultMetrics, Counter, Gauge, Registry } from 'prom-client';
import type { Outgoing } from '../broker/envelope.ts';
import type { ActiveFarm } from '../broker/revisions.ts';
import type { RouterPresence } from '../broker/roster.ts';
import { acceptedMillisOf } from '../job/message.ts';
import { isReason, type Reason, REASONS } from '../job/reasons.ts';
import type { FarmStatus } from '../monitor/status.ts';
import { METRICS } from './catalog.ts';
import { FarmGauges } from './farm-gauges.ts';
import { Histogram } from './histogram.ts';
import { JobOutcomes } from './job-outcomes.ts';

const DELAY_BUCKETS = [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 600];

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
  private followedHash = '';
  readonly contentType = this.registry.contentType;

  constructor() {
    // The default 10 ms event-loop probe would be most of an idle router's work.
    collectDefaultMetrics({ register: this.registry, eventLoopMonitoringPrecision: 500 });
    for (const reason of REASONS) this.deadLettered.inc({ reason }, 0);
  }

  text(sample: FarmStatus | undefined): Promise<string> {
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
    // A series that starts at zero lets `rate` see its first job.
    for (const route of rules.farm.routes)
      if ('to' in route) this.routedJobs.inc({ stream: route.to, route: route.name }, 0);
  }

  /** Counts one stream's confirmed batch. Labels cost too much to look up for each job, so jobs are tallied first. */
  routed(jobs: readonly Outgoing[]): void {
    const now = Date.now();
    const areDead = isReason(jobs[0]?.destination ?? '');
    const counts = new Map<string, { job: Outgoing; count: number }>();
    for (const job of jobs) {
      this.delay.observe(Math.max(0, now - acceptedMillisOf(job.messageId)) / 1000);
      const key = areDead ? job.destination : (job.route ?? '');
      const tally = counts.get(key);
      if (tally) tally.count++;
      else counts.set(key, { job, count: 1 });
    }
    for (const { job, count } of counts.values()) this.count(job, count);
  }

  movedToDeadLetters(reason: Reason): void {
    this.deadLettered.inc({ reason });
  }

  private count({ destination, route = '' }: Outgoing, amount: number): void {
    if (isReason(destination)) this.deadLettered.inc({ reason: destination }, amount);
    else this.routedJobs.inc({ stream: destination, route }, amount);
  }
}
