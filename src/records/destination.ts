import type { Broker } from '../farm/broker.ts';
import type { StreamTail } from '../farm/checkpoint.ts';
import type { Outgoing } from '../farm/envelope.ts';
import { ackSubject } from '../farm/topology.ts';
import type { Addressed } from '../job/message.ts';
import { ATOMIC } from '../nats/atomic.ts';
import type { BatchPublisher } from '../nats/batch.ts';
import type { StreamInfo } from '../nats/client.ts';
import { getMessage, leaderInfo } from '../nats/stored.ts';
import { endsWithin, Turns } from '../system/async.ts';
import { acksOf } from './advisories.ts';
import type { Copy } from './copies.ts';
import type { EventLog } from './event-log.ts';
import { survey } from './survey.ts';
import type { Unclaimed } from './unclaimed.ts';

/** A lane that waits longer than this for a move is held, so that it does not delay the others. */
const TURN_WITHIN_MS = 3000;
const EVENT_BYTES_A_FLUSH = 4 * 1024 * 1024;

export function weightOf({ header, body }: Addressed): number {
  return header.length + body.length;
}

function firstBatch(jobs: readonly Outgoing[], size: number): Outgoing[] {
  let bytes = 0;
  const last = jobs.findIndex((job, index) => (bytes += weightOf(job)) >= ATOMIC.bytes / 2 || index + 1 === size);
  return jobs.slice(0, last < 0 ? undefined : last + 1);
}

export interface DestinationParts {
  broker: Broker;
  events: EventLog;
  publisher: BatchPublisher;
  /** The tickets of jobs that were cancelled on their way. */
  withdrawn: Set<string>;
  /** Throws unless this router still leads. */
  confirmLead(): Promise<void> | undefined;
}

/**
 * The lead's writes to one tier stream, or to the dead-letter stream: one at a time, and each sequence accounted for
 * by an event. It is in one of three modes.
 *
 * - In doubt, at first and after a failed write: `last` is undefined, and `align` finds out what is there.
 * - Claiming: `unclaimed` has what it found, for the lane to recognise.
 * - Level: `tail` is the stream's end.
 */
export class Destination {
  tail: StreamTail | undefined;
  private readonly parts: DestinationParts;
  private readonly stream: string;
  private readonly turns = new Turns();
  private last: number | undefined;
  private unclaimed: Unclaimed | undefined;
  private unwritten: Outgoing | undefined;
  /** Settles when no move has the turn or waits for it. */
  private moving: Promise<unknown> | undefined;
  /** Doubles with each success and is 1 after a failure, which finds the exact job at which a stream refuses. */
  private batchSize = 1;

  constructor(parts: DestinationParts, stream: string) {
    this.parts = parts;
    this.stream = stream;
  }

  /** Whether the events name the job at every sequence of a stream that is in this state. */
  isLevelWith({ created, state }: StreamInfo): boolean {
    return this.tail?.created === created && this.tail.seq === state.last_seq;
  }

  private get hasNameless(): boolean {
    return this.unclaimed?.hasNameless ?? false;
  }

  /** A broker that has restarted may have lost the end of the stream, which must be seen before it is written over. */
  doubt(): void {
    void this.turns.take(() => (this.last = undefined));
  }

  /** Deals with the first of a lane's jobs, as many as suit one batch, and returns those. */
  async forward(jobs: readonly Outgoing[], checkFresh: () => void): Promise<Outgoing[]> {
    if (this.moving && !(await endsWithin(this.moving, TURN_WITHIN_MS)))
      throw new Error('a move into it is not confirmed yet');
    return this.turns.take(async () => {
      try {
        await this.parts.confirmLead();
        checkFresh();
        // An unexpected sequence is no failure: the second try knows what is there.
        const written = (await this.tryForward(jobs)) ?? (await this.tryForward(jobs));
        if (!written) throw new Error('someone else writes to it');
        return written;
      } catch (error) {
        [this.last, this.batchSize] = [undefined, 1];
        throw error;
      }
    });
  }

  /** Runs `task` while nothing else is written. The turn is taken at once. */
  exclusively<Result>(task: () => Promise<Result>): Promise<Result> {
    const result = this.turns.take(task);
    const release = (): void => {
      if (this.moving === moving) this.moving = undefined;
    };
    const moving: Promise<void> = (this.moving = result.then(release, release));
    return result;
  }

  /** In its turn: accounts for everything in the stream, or up to `upTo`, and returns that end. */
  async align(upTo?: Pick<StreamTail, 'created' | 'seq'>): Promise<Pick<StreamTail, 'created' | 'seq'>> {
    const { broker, events } = this.parts;
    const since = events.lastSeq;
    const { created, state } = await leaderInfo(broker, this.stream);
    const last = upTo?.created === created ? Math.min(upTo.seq, state.last_seq) : state.last_seq;
    let tail = this.tail ?? { created, seq: 0, since: 0 };
    if (tail.created !== created || state.last_seq < (this.last ?? tail.seq)) {
      const after = tail.created === created ? state.last_seq : 0;
      await this.noteCut(tail.created !== created);
      tail = { created, seq: Math.min(after, tail.seq), since };
      [this.last, this.unclaimed] = [undefined, undefined];
    }
    this.tail = tail;
    if (last > (this.last ?? tail.seq)) {
      this.unwritten = undefined;
      this.unclaimed = await survey(broker, this.stream, tail, last, (event) => {
        events.add(event);
        return events.pendingBytes > EVENT_BYTES_A_FLUSH && events.flush();
      });
    }
    this.last = Math.max(last, tail.seq);
    return { created, seq: this.last };
  }

  /** In its turn: a move's copies, which the events name, have brought the stream to `seq`. */
  advance(seq: number): void {
    this.last = seq;
    if (!this.unclaimed && this.tail) this.tail = { ...this.tail, seq, since: this.parts.events.lastSeq };
  }

  /** In its turn: the lane has passed all that it might have written before. */
  level(): void {
    this.unclaimed = undefined;
    if (this.last !== undefined) this.advance(this.last);
  }

  async publish(jobs: readonly Copy[]): Promise<number> {
    const { broker, publisher } = this.parts;
    if (this.stream === broker.names.deadLetters)
      for (const part of jobs.flatMap(({ overflow }) => overflow ?? [])) await publisher.publish([part]);
    const last = await publisher.publish(jobs);
    broker.ring(this.stream);
    return last;
  }

  /** Undefined when the stream's end was not where it was thought to be. */
  private async tryForward(jobs: readonly Outgoing[]): Promise<Outgoing[] | undefined> {
    const { events, withdrawn } = this.parts;
    const before = this.last ?? (await this.align()).seq;
    const passed = this.unclaimed || withdrawn.size > 0 ? this.needNoWrite(jobs) : 0;
    if (passed > 0) return jobs.slice(0, passed);

    let batch = firstBatch(jobs, this.hasNameless ? 1 : this.batchSize);
    if (withdrawn.size > 0)
      batch = batch.slice(
        0,
        Math.max(
          0,
          batch.findIndex(({ ticket }) => withdrawn.has(ticket)),
        ) || undefined,
      );
    const last = await this.publish(batch);
    // The broker answers a single duplicate with the sequence of its first copy, and a recreated stream alike.
    const isDuplicate = batch.length === 1 && last <= before && (await this.isStillAt(before));
    if (last !== before + batch.length && !isDuplicate) {
      [this.last, this.batchSize] = [undefined, 1];
      return undefined;
    }
    events.addRouted(batch, last - batch.length + 1);
    if (!this.hasNameless && !isDuplicate) this.unclaimed = undefined;
    this.advance(Math.max(before, last));
    this.batchSize = isDuplicate ? 1 : Math.min(this.batchSize * 4, ATOMIC.most);
    return batch;
  }

  private async isStillAt(seq: number): Promise<boolean> {
    const { created, state } = await leaderInfo(this.parts.broker, this.stream);
    return created === this.tail?.created && state.last_seq >= seq;
  }

  /** How many of the first jobs are written already, or cancelled. */
  private needNoWrite(jobs: readonly Outgoing[]): number {
    const { events, withdrawn } = this.parts;
    for (const [index, job] of jobs.entries()) {
      // A claim uses up a sequence, so the job that ends this run must not be asked about twice.
      const seq = job === this.unwritten ? undefined : this.unclaimed?.claim(job.ticket);
      if (seq !== undefined) events.addRouted([job], seq);
      // On record before a checkpoint can pass it, whatever becomes of whoever withdrew it.
      else if (withdrawn.has(job.ticket)) events.add({ kind: 'cancelled', id: job.jobId, ticket: job.ticket });
      else {
        this.unwritten = this.unclaimed && job;
        return index;
      }
    }
    return jobs.length;
  }

  /** The last sequences will be used again, so what is known of their old jobs is recorded first. */
  private async noteCut(wasDeleted: boolean): Promise<void> {
    const { broker, events } = this.parts;
    if (this.stream === broker.names.deadLetters) return;
    const stream = broker.names.streamOf(this.stream);
    // The broker may remember a higher sequence than it has jobs for.
    const newest = wasDeleted
      ? undefined
      : await getMessage(broker, this.stream, { last_by_subj: broker.names.jobs(stream, '*') });
    const after = newest?.seq ?? 0;
    for await (const page of acksOf(broker, this.stream))
      events.add({ kind: 'acks', stream, seqs: page.map(({ seq }) => seq) });
    events.add({ kind: 'cut', stream, after, wasDeleted });
    await events.flush();
    await broker.jsm.streams.purge(broker.names.acks, { filter: ackSubject(this.stream) });
  }
}
