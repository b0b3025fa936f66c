import type { Broker } from '../farm/broker.ts';
import { drainedHosts } from '../farm/drained.ts';
import { requireCurrentLayout } from '../farm/layout.ts';
import { settingsOf } from '../farm/pool.ts';
import type { ActiveFarm } from '../farm/revisions.ts';
import { FarmError } from '../job/errors.ts';
import { ifPresent } from '../nats/errors.ts';
import type { Rules } from '../rules/decide.ts';
import type { StreamSettings } from '../rules/farm.ts';

const CLOCK_SERVES_MS = 60_000;

/** The one stream that a worker serves, as the active rules describe it. */
export class Pinning {
  settings: StreamSettings;
  rules: Rules;
  /** Why this machine must take no job, if the stream requires more than it has. */
  shortfall: string | undefined;
  /** Whether routes.yaml no longer has the stream. */
  isDropped = false;
  isDrained = false;
  readonly host: string;
  private clockSet = { at: -Infinity, localOffsetMs: 0 };
  private readonly broker: Broker;
  readonly stream: string;
  private readonly has: Record<string, number>;

  private constructor(broker: Broker, stream: string, host: string, has: Record<string, number>, farm: ActiveFarm) {
    this.broker = broker;
    this.stream = stream;
    this.host = host;
    this.has = has;
    this.settings = settingsOf(farm, stream);
    this.rules = farm.rules;
  }

  static async to(broker: Broker, stream: string, host: string, has: Record<string, number>): Promise<Pinning> {
    await requireCurrentLayout(broker);
    const pinning = new Pinning(broker, stream, host, has, await broker.revisions.active());
    await pinning.refresh();
    if (pinning.shortfall) throw new FarmError(pinning.shortfall);
    return pinning;
  }

  get takesJobs(): boolean {
    return this.shortfall === undefined && !this.isDrained;
  }

  async refresh(): Promise<void> {
    const { broker, stream, has } = this;
    const [farm, drained] = await Promise.all([broker.revisions.active(), drainedHosts(broker)]);
    this.isDrained = drained.includes(this.host.toLowerCase());
    this.rules = farm.rules;
    this.isDropped = !Object.hasOwn(farm.rules.farm.streams, stream);
    this.settings = farm.streams[stream] ?? this.settings;
    const short = Object.entries(this.settings.requires).filter(([name, least]) => !((has[name] ?? 0) >= least));
    const lacks = short.map(([name, least]) => `${name} of at least ${least} (it has ${has[name] ?? 'none'})`);
    const flags = short.map(([name]) => `--has ${name}=<amount>`).join(' ');
    this.shortfall =
      short.length > 0
        ? `${stream} requires a worker with ${lacks.join(' and ')}. State what this machine has with ${flags}.`
        : undefined;
    await this.setClock();
  }

  /** Learns the broker's time now and then, and whenever this machine's clock has been set. */
  private async setClock(): Promise<void> {
    const { broker, clockSet } = this;
    const [at, localOffsetMs] = [performance.now(), Date.now() - performance.now()];
    if (at - clockSet.at < CLOCK_SERVES_MS && Math.abs(localOffsetMs - clockSet.localOffsetMs) < 100) return;
    if (await ifPresent(broker.timed(broker.jsm.consumers.info(broker.names.tierStream(this.stream), 'normal'))))
      this.clockSet = { at, localOffsetMs };
  }
}
