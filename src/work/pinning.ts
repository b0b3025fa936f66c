import type { Broker } from '../broker/connect.ts';
import { brokerNow, settingsOf } from '../broker/pool.ts';
import { type ActiveFarm, Revisions } from '../broker/revisions.ts';
import { FarmError } from '../job/errors.ts';
import type { Rules } from '../rules/decide.ts';
import type { StreamSettings } from '../rules/farm.ts';

/** The one stream that a worker serves, as the active rules describe it. */
export class Pinning {
  settings: StreamSettings;
  rules: Rules;
  /** Why this machine must take no job, if the stream requires more than it has. */
  shortfall: string | undefined;
  private clockOffsetMs = 0;
  private readonly broker: Broker;
  private readonly revisions: Revisions;
  readonly stream: string;
  private readonly has: Record<string, number>;

  private constructor(
    broker: Broker,
    revisions: Revisions,
    stream: string,
    has: Record<string, number>,
    farm: ActiveFarm,
  ) {
    this.broker = broker;
    this.revisions = revisions;
    this.stream = stream;
    this.has = has;
    this.settings = settingsOf(farm, stream);
    this.rules = farm.rules;
  }

  static async to(broker: Broker, stream: string, has: Record<string, number>): Promise<Pinning> {
    const revisions = new Revisions(broker);
    const pinning = new Pinning(broker, revisions, stream, has, await revisions.active());
    await pinning.refresh();
    if (pinning.shortfall) throw new FarmError(pinning.shortfall);
    return pinning;
  }

  /** The time by the broker's clock, so that a wrong clock here expires nothing. */
  brokerTime(localTime: number): number {
    return localTime + this.clockOffsetMs;
  }

  async refresh(): Promise<void> {
    const { broker, stream, has } = this;
    const farm = await this.revisions.active();
    this.rules = farm.rules;
    this.settings = farm.streams[stream] ?? this.settings;
    const short = Object.entries(this.settings.requires).filter(([name, least]) => !((has[name] ?? 0) >= least));
    const lacks = short.map(([name, least]) => `${name} of at least ${least} (it has ${has[name] ?? 'none'})`);
    const flags = short.map(([name]) => `--has ${name}=<amount>`).join(' ');
    this.shortfall =
      short.length > 0
        ? `${stream} requires a worker with ${lacks.join(' and ')}. State what this machine has with ${flags}.`
        : undefined;
    if (this.settings.ttlMs === undefined) return;
    this.clockOffsetMs =
      brokerNow(await broker.jsm.consumers.info(broker.names.tierStream(stream), 'normal')) - Date.now();
  }
}
