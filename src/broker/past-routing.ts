import type { StoredMessage } from '../job/message.ts';
import type { Broker } from './connect.ts';
import { forwarded, type Outgoing } from './envelope.ts';
import { type Head, revisionAt, type Revisions } from './revisions.ts';

/** What the router made, or will make, of the jobs that are in the incoming stream now. */
export class PastRouting {
  private readonly broker: Broker;
  private readonly revisions: Revisions;
  private readonly head: Head;

  private constructor(broker: Broker, revisions: Revisions, head: Head) {
    this.broker = broker;
    this.revisions = revisions;
    this.head = head;
  }

  static async read(broker: Broker, revisions: Revisions): Promise<PastRouting> {
    return new PastRouting(broker, revisions, (await revisions.active()).head);
  }

  async of(job: StoredMessage): Promise<Outgoing & { revision: number }> {
    const revision = revisionAt(this.head, job.seq);
    const decision = (await this.revisions.rules(revision.hash)).decide(job);
    return { ...forwarded(job, decision, this.broker), revision: revision.number };
  }
}
