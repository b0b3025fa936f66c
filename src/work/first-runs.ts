import type { Broker } from '../farm/broker.ts';
import type { Priority } from '../job/priority.ts';
import { nanosOf } from '../nats/stored.ts';
import { Claims, type JobRef } from '../records/claims.ts';
import { Recent } from '../system/recent.ts';

const EARLY_DELIVERIES = 2048;
const CREATED_KNOWN_FOR_MS = 100;

/**
 * Tells whether a first delivery is the job's first run. A recreated consumer begins with the jobs that are already
 * running, and calls each a first delivery. So jobs that are older than their consumer are looked up.
 */
export class FirstRuns {
  private readonly claims: Claims;
  private readonly lastCreated = new Map<Priority, string>();
  private readonly created = new Map<Priority, Recent<string>>();
  private readonly broker: Broker;

  constructor(broker: Broker) {
    this.broker = broker;
    this.claims = new Claims(broker, true);
  }

  isFirst(job: JobRef, consumerSeq: number): boolean | Promise<boolean> {
    const created = consumerSeq > EARLY_DELIVERIES ? this.lastCreated.get(job.priority) : undefined;
    // In doubt, the job goes through its claim.
    return (created !== undefined && job.time > created) || this.lookUp(job).catch(() => false);
  }

  private async lookUp(job: JobRef): Promise<boolean> {
    const { jsm, names } = this.broker;
    const created =
      this.created.get(job.priority) ??
      new Recent(async () => nanosOf((await jsm.consumers.info(names.tierStream(job.stream), job.priority)).created));
    this.created.set(job.priority, created);
    const time = await created.get(CREATED_KNOWN_FOR_MS);
    this.lastCreated.set(job.priority, time);
    return job.time > time || (await this.claims.get(job)).revision === 0;
  }
}
