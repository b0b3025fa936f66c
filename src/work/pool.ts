import type { Broker } from '../farm/broker.ts';
import type { Peers } from '../records/questions.ts';
import { Recent } from '../system/recent.ts';

const FRESH_MS = 250;
const TRUSTED_MS = 60_000;

/** What a worker knows of the rest of its pool, from the lead router. With none running, it keeps the last answer. */
export class Pool {
  /** How many workers it has. */
  size = 1;
  private others: Peers['hosts'] = [];
  private answeredAt = 0;
  private readonly asking: Recent<void>;

  constructor(broker: Broker, stream: string, host: string) {
    this.asking = new Recent(async () => {
      const peers = broker.connected ? await broker.ask<Peers>(broker.names.ask('peers'), { stream }, 2000) : undefined;
      if (!peers) return;
      [this.size, this.answeredAt] = [peers.workers, performance.now()];
      this.others = peers.hosts.filter((other) => other.host !== host);
    });
  }

  /** Never rejects: a refused permission ends the worker by another way. */
  refresh(freshMs = FRESH_MS): Promise<void> {
    return this.asking.get(freshMs).catch(() => {});
  }

  /** An old answer may name hosts that have left. */
  otherHosts(): string[] {
    return performance.now() - this.answeredAt < TRUSTED_MS ? this.others.map(({ host }) => host) : [];
  }

  /** Whether another host could take a job that has failed on these. */
  hasHostBeside(failedOn: readonly string[]): boolean {
    return this.otherHosts().some((host) => !failedOn.includes(host));
  }

  othersDoneMsAgo(): number[] {
    return this.others.map(({ doneMsAgo }) => doneMsAgo);
  }
}
