import { setMaxListeners } from 'node:events';
import type { Broker } from '../broker/connect.ts';
import type { Outgoing } from '../broker/envelope.ts';
import { repeat } from '../broker/repeat.ts';
import type { Progress } from '../broker/progress.ts';
import type { ActiveFarm, Revisions } from '../broker/revisions.ts';
import type { Roster, RouterPresence } from '../broker/roster.ts';
import { OpenRuns, Runs } from '../broker/runs.ts';
import { Writer } from '../broker/writer.ts';
import { replayLetters } from '../dead-letter/replay.ts';
import type { Log } from '../job/log.ts';
import type { Metrics } from '../metrics/metrics.ts';
import { Monitor } from '../monitor/monitor.ts';
import { Repairer } from '../route/repair.ts';
import { Routing } from '../route/routing.ts';
import { trimHistory } from '../route/trim.ts';
import { supervise, type SupervisionParts } from '../supervise/supervise.ts';

export interface LeadParts {
  broker: Broker;
  revisions: Revisions;
  routers: Roster<RouterPresence>;
  metrics: Metrics;
  log: Log;
  routerId: string;
  term: string;
  farm(): ActiveFarm;
}

/** Everything that only the lead router does, for one term. */
export class Lead {
  readonly routing: Routing;
  readonly monitor: Monitor;
  private readonly done: Promise<void>;
  private readonly repairer: Repairer;
  private readonly writer: Writer;
  private readonly openRuns: OpenRuns;
  private readonly ended = new AbortController();
  private readonly counted = new Set<string>();
  readonly parts: LeadParts;

  constructor(parts: LeadParts, inherited: Progress | undefined) {
    this.parts = parts;
    const { broker, log } = parts;
    setMaxListeners(0, this.ended.signal);
    this.writer = new Writer(broker);
    this.openRuns = new OpenRuns(broker);
    const repairer = (this.repairer = new Repairer(broker, log));
    const routing = (this.routing = new Routing(
      {
        ...parts,
        writer: this.writer,
        onRouted: (stream, jobs) => this.onRouted(stream, jobs),
        onRefusal: () => repairer.hurry(),
      },
      inherited,
    ));
    const views = {
      progress: () => routing.progress(),
      refusals: () => routing.refusals(),
      drift: () => repairer.drift(),
    };
    this.monitor = new Monitor({ ...parts, ...views, openRuns: this.openRuns }, this.ended.signal);
    this.done = this.run();
  }

  /** Resolves once the writes under way are confirmed and recorded. */
  async stop(): Promise<void> {
    this.ended.abort();
    await this.done;
  }

  private async run(): Promise<void> {
    const { parts, writer, openRuns } = this;
    const { broker, revisions, log, metrics } = parts;
    const { signal } = this.ended;
    const supervision: SupervisionParts = {
      ...parts,
      writer,
      openRuns,
      runs: new Runs(broker),
      onDeadLettered: (reason) => metrics.movedToDeadLetters(reason),
      replay: (order) => replayLetters({ broker, writer }, order, parts.farm().rules),
    };
    await Promise.all([
      this.routing.run(signal),
      this.monitor.run(),
      supervise(supervision, signal),
      repeat({ what: 'check the streams', everyMs: 250, signal, log, broker }, () => {
        this.countEvents();
        return this.repairer.passIfDue(parts.farm());
      }),
      repeat({ what: 'trim the history', everyMs: 5000, signal, log, broker }, () =>
        trimHistory(broker, revisions, parts.farm()),
      ),
    ]);
    await writer.ledger.flush();
    writer.close();
  }

  private onRouted(stream: string, jobs: Outgoing[]): void {
    const { broker, metrics } = this.parts;
    metrics.routed(stream, jobs);
    this.monitor.noteRouted(jobs);
    if (stream !== broker.names.deadLetters) return;
    for (const { jobId: id, ticket, reason } of jobs) {
      if (reason) broker.publishEvent({ id, ticket, stream: broker.names.incoming, outcome: reason });
    }
  }

  private countEvents(): void {
    const { broker, metrics } = this.parts;
    for (const stream of Object.keys(this.parts.farm().streams).filter((name) => !this.counted.has(name))) {
      this.counted.add(stream);
      broker.listen(broker.names.event(stream, '*'), this.ended.signal, metrics.outcomes.counterFor(stream));
    }
  }
}
