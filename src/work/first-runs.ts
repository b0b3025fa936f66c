import type { Broker } from '../broker/connect.ts';
import { type JobRef, Runs } from '../broker/runs.ts';
import { nanosOf } from '../broker/stored.ts';
import type { Priority } from '../job/priority.ts';
import { Recent } from '../system/recent.ts';

const EARLY_DELIVERIES = 2048;
const CREATED_KNOWN_FOR_MS = 100;

/**
 * Tells whether a first delivery is the job's first run. A recreated consumer begins with the jobs that are already
 * running, and calls each a first delivery. So early deliveries of jobs that are older than their consumer are looked up.
 */
export class FirstRuns {
  private readonly runs: Runs;
  private readonly created = new Map<Priority, Recent<string>>();
  private readonly broker: Broker;

  constructor(broker: Broker) {
    this.broker = broker;
    this.runs = new Runs(broker);
  }

  isFirst(job: JobRef, consumerSeq: number): boolean | Promise<boolean> {
    return consumerSeq > EARLY_DELIVERIES || this.lookUp(job).catch(() => false);
  }

  private async lookUp(job: JobRef): Promise<boolean> {
    const { jsm, names } = this.broker;
    const created =
      this.created.get(job.priority) ??
      new Recent(async () => nanosOf((await jsm.consumers.info(names.tierStream(job.stream), job.priority)).created));
    this.created.set(job.priority, created);
    return job.time > (await created.get(CREATED_KNOWN_FOR_MS)) || (await this.runs.get(job)).revision === 0;
  }
}
