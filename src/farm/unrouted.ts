import { incomingSeqOf, stampOf, type StoredMessage } from '../job/message.ts';
import { getMessage, scan, streamInfo } from '../nats/stored.ts';
import type { Broker } from './broker.ts';
import { type Checkpoint, floorOf } from './checkpoint.ts';
import { forwarded, type Outgoing } from './envelope.ts';
import { revisionAt } from './revisions.ts';

/** The jobs of the incoming stream from `from` on, each as the router made or will make it. */
export async function* decidedJobs(broker: Broker, from: number): AsyncGenerator<Outgoing[]> {
  const { revisions, names } = broker;
  const to = (await streamInfo(broker, names.incoming))?.state.last_seq ?? 0;
  if (to < from) return;
  // Read after the stream's end, so that it names the rules of every job up to there.
  const { head } = await revisions.active();
  for await (const page of scan(broker, names.incoming, { from, to })) {
    const jobs: Outgoing[] = [];
    for (const job of page) {
      const { hash, number } = revisionAt(head, job.seq);
      jobs.push(forwarded(job, (await revisions.rules(hash)).decide(job), broker, number));
    }
    yield jobs;
  }
}

export function isRouted({ stream, incomingSeq }: Outgoing, checkpoint: Checkpoint | undefined): boolean {
  return incomingSeq <= (checkpoint?.behind[stream] ?? checkpoint?.through ?? 0);
}

/** The jobs that `checkpoint` does not cover. */
export async function* unroutedJobs(broker: Broker, saved: Checkpoint | undefined): AsyncGenerator<Outgoing[]> {
  const isCurrent = saved?.journal === (await streamInfo(broker, broker.names.incoming))?.created;
  const checkpoint = isCurrent ? saved : undefined;
  for await (const jobs of decidedJobs(broker, floorOf(checkpoint) + 1))
    yield jobs.filter((job) => !isRouted(job, checkpoint));
}

/** The job as it was submitted, if the history still has it. */
export async function fromHistory(broker: Broker, ticket: string): Promise<StoredMessage | undefined> {
  const seq = incomingSeqOf(ticket);
  const message = seq > 0 ? await getMessage(broker, broker.names.incoming, { seq }) : undefined;
  return message && stampOf(message) === ticket ? message : undefined;
}
