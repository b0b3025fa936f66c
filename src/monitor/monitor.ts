import type { Broker } from '../broker/connect.ts';
import type { Outgoing } from '../broker/envelope.ts';
import { repeat } from '../broker/repeat.ts';
import { type PoolState, settingsOf } from '../broker/pool.ts';
import type { Progress } from '../broker/progress.ts';
import type { ActiveFarm, Revisions } from '../broker/revisions.ts';
import { type Roster, type RouterPresence, type WorkerPresence, workerRoster } from '../broker/roster.ts';
import type { OpenRuns } from '../broker/runs.ts';
import type { Log } from '../job/log.ts';
import { Recent } from '../system/recent.ts';
import { AlarmWatch } from './alarms.ts';
import { endsOf } from './ends.ts';
import { sampleFarm } from './sample.ts';
import type { FarmStatus } from './status.ts';
import { probeServerLimit } from './storage.ts';
import { streamFigures } from './stream-figures.ts';
import { Trend } from './trend.ts';

export interface MonitorParts {
  broker: Broker;
  revisions: Revisions;
  openRuns: OpenRuns;
  routers: Roster<RouterPresence>;
  routerId: string;
  log: Log;
  farm(): ActiveFarm;
  progress(): Progress | undefined;
  refusals(): Map<string, string>;
  drift(): Map<string, string>;
}

/** A sample costs a few requests a stream, so a large farm is sampled less often. */
const SAMPLE_MS = { least: 1000, perStream: 40, onRequest: 100, atRest: 3000 };

function isAtRest({ alarms, incoming, streams }: FarmStatus): boolean {
  const isEmpty = streams.every(({ waiting, running, retrying }) => waiting === 0 && running === 0 && retrying === 0);
  return isEmpty && alarms.length === 0 && incoming?.oldestSeconds === 0;
}

/** The lead router's view of the farm: it samples, evaluates the alarms and answers questions. */
export class Monitor {
  private readonly trend = new Trend();
  private readonly alarms = new AlarmWatch();
  private readonly workers: Roster<WorkerPresence>;
  private readonly status = new Recent(() => this.sample());
  /** The last sample, with the counts as they were when it began. */
  private latest: { status: FarmStatus; at: number; workers: number; routedBatches: number } | undefined;
  private rollCall: Promise<unknown>;
  private serverLimit: number | undefined;
  private routedBatches = 0;
  private readonly parts: MonitorParts;
  private readonly signal: AbortSignal;

  constructor(parts: MonitorParts, signal: AbortSignal) {
    this.parts = parts;
    this.signal = signal;
    this.workers = workerRoster(parts.broker, signal);
    this.rollCall = Promise.all([this.workers.rollCall(), parts.routers.rollCall()]);
  }

  /** The last sample, unless it is stale. */
  lastSample(): FarmStatus | undefined {
    return this.latest && performance.now() - this.latest.at < this.intervalMs() * 2 + 3000
      ? this.latest.status
      : undefined;
  }

  current(): Promise<FarmStatus> {
    return this.status.get(Math.max(SAMPLE_MS.onRequest, this.intervalMs() / 10));
  }

  /** Takes a confirmed batch for one stream. */
  noteRouted(jobs: readonly Outgoing[]): void {
    const first = jobs[0];
    this.routedBatches++;
    if (first && !first.reason) this.trend.countRouted(first.destination, jobs.length);
  }

  async run(): Promise<void> {
    const { broker, revisions, log } = this.parts;
    const { signal } = this;
    // Workers need a moment to come back after an outage, and would look absent.
    const onUp = (): void => void (this.rollCall = this.workers.rollCall(1200));
    broker.on('up', onUp);
    broker.listen(broker.names.ask('status'), signal, () => this.current());
    broker.listen(broker.names.ask('uptime'), signal, () => broker.uptimeMs);
    broker.listen(broker.names.ask('pool'), signal, ({ stream }) => this.pool(String(stream)));
    broker.listen(broker.names.ask('ends'), signal, ({ jobs }) =>
      endsOf(broker, revisions, jobs as [number, string][]),
    );
    await Promise.all([
      repeat(
        { what: 'sample the farm', everyMs: () => this.intervalMs(), signal, log },
        () => this.isStillAtRest() || this.current(),
      ),
      repeat({ what: "find the broker's storage limit", everyMs: 300_000, signal, log }, async () => {
        this.serverLimit = await probeServerLimit(broker);
      }),
    ]);
    broker.off('up', onUp);
  }

  private intervalMs(): number {
    return Math.max(SAMPLE_MS.least, Object.keys(this.parts.farm().streams).length * SAMPLE_MS.perStream);
  }

  private isStillAtRest(): boolean {
    const { latest } = this;
    if (!latest || !isAtRest(latest.status) || !this.parts.broker.connected) return false;
    const isSame = latest.routedBatches === this.routedBatches && latest.workers === this.workers.members().length;
    return isSame && performance.now() - latest.at < SAMPLE_MS.atRest - SAMPLE_MS.least / 2;
  }

  private async pool(stream: string): Promise<PoolState> {
    const { broker, openRuns } = this.parts;
    await this.rollCall;
    settingsOf(this.parts.farm(), stream);
    const { workers, waiting, retrying, paused } = await streamFigures(
      broker,
      stream,
      openRuns.all(),
      this.workers.members(),
    );
    return { workers, waiting: waiting + retrying, paused };
  }

  private async sample(): Promise<FarmStatus> {
    const { parts } = this;
    await this.rollCall;
    const farm = parts.farm();
    const [at, workers, routedBatches] = [performance.now(), this.workers.members(), this.routedBatches];
    const status = await sampleFarm({
      ...parts,
      farm,
      workers,
      routers: parts.routers.members(),
      leadId: parts.routerId,
      progress: parts.progress(),
      refusals: parts.refusals(),
      serverLimit: this.serverLimit,
    });
    const { fired, cleared } = this.alarms.evaluate(status, farm.streams, parts.drift());
    for (const { alarm, stream, message, action } of fired)
      parts.log.warn({ alarm, stream, firing: true }, `Alarm ${alarm}: ${message} ${action}`);
    for (const { alarm, stream } of cleared)
      parts.log.info({ alarm, stream, firing: false }, `Alarm ${alarm}${stream ? ` of ${stream}` : ''} has cleared.`);
    this.trend.extend(status);
    this.latest = { status, at, workers: workers.length, routedBatches };
    return status;
  }
}
