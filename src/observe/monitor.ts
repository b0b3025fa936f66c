import type { Broker } from '../farm/broker.ts';
import type { Checkpoint } from '../farm/checkpoint.ts';
import type { Outgoing } from '../farm/envelope.ts';
import { type PoolState, settingsOf } from '../farm/pool.ts';
import type { Roster, RouterPresence, WorkerPresence } from '../farm/presence.ts';
import { repeat } from '../farm/repeat.ts';
import type { ActiveFarm } from '../farm/revisions.ts';
import type { Log } from '../job/log.ts';
import { streamFigures } from '../records/figures.ts';
import type { Records } from '../records/records.ts';
import { coalesced, endsWithin } from '../system/async.ts';
import { Recent } from '../system/recent.ts';
import { AlarmWatch, type Finding } from './alarms.ts';
import { Intake } from './intake.ts';
import { sampleFarm } from './sample.ts';
import type { Alarm, FarmStatus } from './status.ts';
import type { StorageLimits } from './storage.ts';
import { Trend } from './trend.ts';

export interface MonitorParts {
  broker: Broker;
  records: Records;
  workers: Roster<WorkerPresence>;
  signal: AbortSignal;
  routers: Roster<RouterPresence>;
  routerId: string;
  log: Log;
  farm(): ActiveFarm;
  checkpoint(): Checkpoint | undefined;
  refusals(): Map<string, string>;
  drift(): Map<string, string>;
  syncsEach(): boolean;
  /** Why the records of routing cannot be stored, once that has lasted. */
  unrecorded(): string | undefined;
  storage: StorageLimits;
}

/** A sample costs a few requests a stream, so a large farm is sampled less often. */
const SAMPLE_MS = { least: 1000, perStream: 40, onRequest: 100, atRest: 3000 };

const INDEX_WITHIN_MS = 500;

const STORED_WITHIN_MS = 500;
const ALARMS_KEY = 'alarms';

interface StoredAlarms {
  alarms: Alarm[];
}

const namesOf = (alarms: Alarm[]): string => alarms.map(({ alarm, stream }) => `${alarm} ${stream}`).join();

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
  private readonly intake: Intake;
  private readonly inheriting: Promise<void>;
  /** The alarms as the next lead would inherit them. */
  private stored = '';
  private routedBatches = 0;
  private readonly parts: MonitorParts;
  private readonly pools = new Map<string, () => Promise<PoolState>>();

  constructor(parts: MonitorParts) {
    this.parts = parts;
    this.workers = parts.workers;
    this.intake = new Intake(parts.broker, parts.storage);
    this.inheriting = this.inherit();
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
    if (first && !first.refusal) this.trend.countRouted(first.destination, jobs.length);
  }

  async run(): Promise<void> {
    const { broker, log, signal } = this.parts;
    // Workers need a moment to come back after an outage, and would look absent.
    const onUp = (): void => void (this.rollCall = this.workers.rollCall(1200));
    broker.on('up', onUp);
    broker.listen(broker.names.ask('status'), signal, () => this.current());
    broker.listen(broker.names.ask('uptime'), signal, () => broker.uptimeMs);
    broker.listen(broker.names.ask('pool'), signal, ({ stream }) => this.pool(String(stream)));
    await Promise.all([
      repeat(
        { what: 'sample the farm', everyMs: () => this.intervalMs(), signal, log },
        () => this.isStillAtRest() || this.current(),
      ),
      repeat({ what: "find the broker's storage limit", everyMs: 300_000, signal, log }, () =>
        this.parts.storage.probe(),
      ),
      repeat({ what: 'check the intake', everyMs: 1500, signal, log }, () => this.intake.look()),
      repeat({ what: 'store the alarms', everyMs: 250, signal, log, broker }, () =>
        this.storeAlarms(this.latest?.status.alarms),
      ),
    ]);
    broker.off('up', onUp);
  }

  get intakeTrouble(): Finding {
    return this.parts.unrecorded() ?? this.intake.finding;
  }

  private async inherit(): Promise<void> {
    const { broker } = this.parts;
    // If they cannot be read, their timers start again.
    const entry = await broker.state.get<StoredAlarms>(ALARMS_KEY, 'alarms').catch(() => undefined);
    this.alarms.inherit(entry?.value?.alarms ?? [], broker.now());
    this.stored = namesOf(entry?.value?.alarms ?? []);
  }

  private async storeAlarms(alarms: Alarm[] | undefined): Promise<void> {
    if (!alarms || namesOf(alarms) === this.stored) return;
    await this.parts.broker.state.put(ALARMS_KEY, { alarms });
    this.stored = namesOf(alarms);
  }

  private intervalMs(): number {
    return Math.max(SAMPLE_MS.least, Object.keys(this.parts.farm().streams).length * SAMPLE_MS.perStream);
  }

  private isStillAtRest(): boolean {
    const { latest } = this;
    if (!latest || !isAtRest(latest.status) || !this.parts.broker.connected || this.intakeTrouble !== false)
      return false;
    const isSame = latest.routedBatches === this.routedBatches && latest.workers === this.workers.members().length;
    return isSame && performance.now() - latest.at < SAMPLE_MS.atRest - SAMPLE_MS.least / 2;
  }

  /** Submitters who ask at the same time share one answer. */
  private pool(stream: string): Promise<PoolState> {
    const { broker, records } = this.parts;
    settingsOf(this.parts.farm(), stream);
    const read = async (): Promise<PoolState> => {
      await this.rollCall;
      const [{ workers, slots, waiting, retrying, paused }, hasRepeats] = await Promise.all([
        streamFigures(broker, stream, (queues) => records.index.call('tallies', queues), this.workers.members()),
        records.index.call('hasRepeats'),
      ]);
      return { workers, slots, waiting: waiting + retrying, paused, hasRepeats, syncsEach: this.parts.syncsEach() };
    };
    return this.pools.getOrInsertComputed(stream, () => coalesced(read))();
  }

  private async sample(): Promise<FarmStatus> {
    const { parts } = this;
    await Promise.all([this.rollCall, this.inheriting]);
    // The streams' own counts are exact, so an index that is far behind need not hold up the sample.
    const isLevel = parts.broker.connected && (await endsWithin(parts.records.freshen(), INDEX_WITHIN_MS));
    const farm = parts.farm();
    const [at, workers, routedBatches] = [performance.now(), this.workers.members(), this.routedBatches];
    const status = await sampleFarm({
      ...parts,
      farm,
      workers,
      tallies: (queues) => parts.records.index.call('tallies', queues),
      routers: parts.routers.members(),
      leadId: parts.routerId,
      checkpoint: parts.checkpoint(),
      refusals: parts.refusals(),
      serverLimit: parts.storage.serverLimit,
    });
    // With no index, the figure is absent and its alarm stays as it was.
    if (isLevel)
      status.lost = await parts.records.index.call('lostJobs').then(
        (total) => ({ total }),
        () => undefined,
      );
    const { fired, cleared } = this.alarms.evaluate(status, farm.streams, {
      drift: parts.drift(),
      intake: this.intakeTrouble,
    });
    for (const { alarm, stream, message, action } of fired)
      parts.log.warn({ alarm, stream, firing: true }, `Alarm ${alarm}: ${message} ${action}`);
    for (const { alarm, stream } of cleared)
      parts.log.info({ alarm, stream, firing: false }, `Alarm ${alarm}${stream ? ` of ${stream}` : ''} has cleared.`);
    this.trend.extend(status);
    this.latest = { status, at, workers: workers.length, routedBatches };
    // An alarm that anyone has seen must outlast this router.
    if (fired.length > 0 && parts.broker.connected) await endsWithin(this.storeAlarms(status.alarms), STORED_WITHIN_MS);
    return status;
  }
}
