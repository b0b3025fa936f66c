import type { Broker } from '../broker/connect.ts';
import type { Outgoing } from '../broker/envelope.ts';
import { repeat } from '../broker/loop.ts';
import type { ActiveFarm, Revisions } from '../broker/revisions.ts';
import { Writer } from '../broker/writer.ts';
import type { Log } from '../job/log.ts';
import { Repairer } from '../route/repair.ts';
import { Routing } from '../route/routing.ts';
import { trimHistory } from '../route/trim.ts';

export interface LeadParts {
  broker: Broker;
  revisions: Revisions;
  log: Log;
  routerId: string;
  farm(): ActiveFarm;
  onRouted(jobs: Outgoing[]): void;
}

/** Repair costs a few requests a stream, so a large farm is checked less often. */
const REPAIR_MS = { least: 2000, perStream: 100 };

/** Everything that only the lead router does, for one term. */
export class Lead {
  readonly routing: Routing;
  readonly done: Promise<void>;
  private readonly repairer: Repairer;
  private readonly writer: Writer;
  private readonly term = new AbortController();
  private repairDueAt = 0;

  constructor(private readonly parts: LeadParts) {
    this.writer = new Writer(parts.broker);
    this.repairer = new Repairer(parts.broker, parts.log);
    this.routing = new Routing({ ...parts, writer: this.writer, onRefusal: () => (this.repairDueAt = 0) });
    this.done = this.run();
  }

  /** Resolves once the writes under way are confirmed and recorded. */
  async stop(): Promise<void> {
    this.term.abort();
    await this.done;
  }

  private async run(): Promise<void> {
    const { broker, revisions, log } = this.parts;
    const { signal } = this.term;
    const whileUp = (what: string, everyMs: number, pass: () => unknown): Promise<void> =>
      repeat({ what, everyMs, signal, log }, () => broker.connected && pass());
    await Promise.all([
      this.routing.run(signal),
      whileUp('check the streams', 250, () => this.repairIfDue()),
      whileUp('trim the history', 2000, () => trimHistory(broker, revisions, this.parts.farm())),
    ]);
    this.writer.close();
  }

  private async repairIfDue(): Promise<void> {
    const farm = this.parts.farm();
    if (performance.now() < this.repairDueAt && this.repairer.isApplied(farm)) return;
    this.repairDueAt =
      performance.now() + Math.max(REPAIR_MS.least, Object.keys(farm.streams).length * REPAIR_MS.perStream);
    await this.repairer.pass(farm);
  }
}
