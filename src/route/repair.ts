import type { Broker } from '../farm/broker.ts';
import { DRIFT_REPORTED_MS, provision } from '../farm/provision.ts';
import type { ActiveFarm } from '../farm/revisions.ts';
import { topologyOf } from '../farm/topology.ts';
import type { Log } from '../job/log.ts';

/** A pass costs a few requests a stream, so a large farm is checked less often. */
const EVERY_MS = { least: 5000, perStream: 100 };

/** Keeps the streams and consumers as the active rules need them, and remembers where they were not. */
export class Repairer {
  private readonly drifted = new Map<string, { message: string; until: number }>();
  private appliedHash: string | undefined;
  private dueAt = 0;
  private readonly broker: Broker;
  private readonly log: Log;

  constructor(broker: Broker, log: Log) {
    this.broker = broker;
    this.log = log;
  }

  /** Something may be missing: look at the next chance. */
  hurry(): void {
    this.dueAt = 0;
  }

  /** By the broker's name for the stream. */
  drift(): Map<string, string> {
    const now = performance.now();
    return new Map(
      [...this.drifted].filter(([, { until }]) => until > now).map(([stream, { message }]) => [stream, message]),
    );
  }

  async passIfDue(farm: ActiveFarm): Promise<void> {
    const isNew = farm.revision.hash !== this.appliedHash;
    if (performance.now() < this.dueAt && !isNew) return;
    this.dueAt = performance.now() + Math.max(EVERY_MS.least, Object.keys(farm.streams).length * EVERY_MS.perStream);
    const found = await provision(this.broker, topologyOf(this.broker.names, farm.rules.farm, farm.streams), 'repair');
    const reported = new Set<string>();
    for (const { stream, kind, message } of found.toSorted(
      (a, b) => Number(b.kind === 'conflict') - Number(a.kind === 'conflict'),
    )) {
      if (kind === 'failed' || reported.has(stream)) continue;
      if (kind === 'setting' && isNew) {
        this.log.info({ stream }, `Changed ${message}.`);
        continue;
      }
      reported.add(stream);
      const text = kind === 'conflict' ? message : `Mended: ${message}.`;
      if (this.drift().get(stream) !== text) this.log.warn({ stream }, text);
      this.drifted.set(stream, {
        message: text,
        until: performance.now() + (kind === 'conflict' ? 30_000 : DRIFT_REPORTED_MS),
      });
    }
    const failure = found.find(({ kind }) => kind === 'failed');
    if (failure) throw new Error(failure.message);
    this.appliedHash = farm.revision.hash;
  }
}
