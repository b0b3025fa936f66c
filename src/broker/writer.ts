import type { Addressed } from '../job/message.ts';
import { BatchPublisher } from './batch.ts';
import type { Broker } from './connect.ts';
import type { Outgoing } from './envelope.ts';
import { LedgerWriter } from './ledger.ts';

const MOST = { messages: 2048, bytes: 1024 * 1024 };

interface StreamState {
  /** Settles when the stream's last write has. */
  turn: Promise<unknown>;
  /** The sequence of the last confirmed message. */
  tail: number;
  /** Doubles with each success and is 1 after a failure, which finds the exact job at which a stream refuses. */
  batchSize: number;
}

export function weightOf({ header, body }: Addressed): number {
  return header.length + body.length;
}

function firstBatch<Job extends Outgoing>(jobs: readonly Job[], size: number): Job[] {
  let bytes = 0;
  const last = jobs.findIndex((job, index) => (bytes += weightOf(job)) >= MOST.bytes || index + 1 === size);
  return jobs.slice(0, last < 0 ? undefined : last + 1);
}

/** Puts jobs into streams: confirmed, in order, one batch at a time for each stream, and noted in the ledger. */
export class Writer {
  readonly ledger: LedgerWriter;
  private readonly publisher: BatchPublisher;
  private readonly streams = new Map<string, StreamState>();
  private readonly broker: Broker;

  constructor(broker: Broker) {
    this.broker = broker;
    this.publisher = new BatchPublisher(broker);
    this.ledger = new LedgerWriter(broker);
  }

  /** Writes the first of `jobs`, as many as suit one batch, and returns those. */
  writeSome<Job extends Outgoing>(stream: string, jobs: readonly Job[]): Promise<Job[]> {
    const state = this.streams.getOrInsertComputed(stream, () => ({ turn: Promise.resolve(), tail: 0, batchSize: 1 }));
    const write = state.turn.then(() => this.write(stream, state, jobs));
    state.turn = write.catch(() => (state.batchSize = 1));
    return write;
  }

  close(): void {
    this.publisher.close();
  }

  private async write<Job extends Outgoing>(stream: string, state: StreamState, jobs: readonly Job[]): Promise<Job[]> {
    const batch = firstBatch(jobs, state.batchSize);
    if (stream === this.broker.names.deadLetters)
      for (const part of batch.flatMap(({ overflow }) => overflow ?? [])) await this.publisher.publish([part]);
    let last = await this.publisher.publish(batch);
    if (batch.length > 1 && last !== state.tail + batch.length) {
      // A batch also counts duplicates whose first copy is not replicated yet. A single publish does not.
      last = await this.publisher.publish(batch.slice(-1));
    }
    const contiguous = batch.length === 1 || last === state.tail + batch.length;
    if (contiguous && stream !== this.broker.names.incoming) this.ledger.note(stream, last - batch.length + 1, batch);
    state.tail = last;
    state.batchSize = Math.min(state.batchSize * 2, MOST.messages);
    this.broker.ring(stream);
    return batch;
  }
}
