import type { Outgoing } from '../farm/envelope.ts';
import { ATOMIC } from '../nats/atomic.ts';
import { weightOf } from '../records/destination.ts';
import type { Writer } from '../records/writer.ts';

/** How much may be queued in memory. */
export const WINDOW = { jobs: 1024, bytes: 2 * 1024 * 1024 };
/** Where each batch costs the same syncs, so that a few lanes' batches are all full. */
export const SYNCED_WINDOW = { jobs: 6 * ATOMIC.most, bytes: 2 * ATOMIC.bytes };

export interface LaneEvents {
  confirmed(lane: Lane, jobs: Outgoing[]): void;
  failed(lane: Lane): void;
  /** Fewer jobs are queued. */
  eased(): void;
  /** Throws if the queued jobs must be read again before they are written. */
  checkFresh: () => void;
}

/**
 * The jobs on their way to one stream, in order.
 *
 * A lane is live or held. A live one is fed by the forwarder. When a write fails, the lane forgets its queue and is
 * held: its jobs wait in the incoming stream, at no cost to other lanes, until `catchUp` has fed it the rest.
 */
export class Lane {
  held = false;
  queuedBytes = 0;
  /** How many jobs wait for it in the incoming stream, while it is held. */
  heldBack = 0;
  /** Why the last write failed, while the lane is held. */
  failure: unknown;
  private queue: Outgoing[] = [];
  /** What the forwarder has passed during a round of catching up, unless that outgrew the window. */
  private passed: { jobs: Outgoing[]; bytes: number } | undefined;
  private writing: Promise<void> | undefined;
  readonly stream: string;
  /** It has been offered all its jobs up to this sequence of the incoming stream. */
  offeredThrough: number;
  private readonly writer: Writer;
  private readonly events: LaneEvents;

  constructor(stream: string, offeredThrough: number, writer: Writer, events: LaneEvents) {
    this.stream = stream;
    this.offeredThrough = offeredThrough;
    this.writer = writer;
    this.events = events;
  }

  get queued(): number {
    return this.queue.length;
  }

  /** How many of the jobs that the forwarder has passed are not in its stream. */
  get owed(): number {
    return this.held ? this.heldBack : this.queue.length;
  }

  /** The sequence through which it has all its jobs, if it lacks any. */
  get behind(): number | undefined {
    const first = this.queue[0];
    if (first) return first.incomingSeq - 1;
    return this.held ? this.offeredThrough : undefined;
  }

  /** Takes a job from the forwarder. */
  receive(job: Outgoing): void {
    if (!this.held) return this.offer(job);
    this.heldBack++;
    if (!this.passed) return;
    this.passed.bytes += weightOf(job);
    if (this.passed.jobs.push(job) > WINDOW.jobs || this.passed.bytes > WINDOW.bytes) this.passed = undefined;
  }

  /** Runs `feed`, which offers the jobs that the forwarder has passed so far, and goes live if it succeeds in time. */
  async catchUp(feed: () => Promise<boolean>): Promise<void> {
    this.passed = { jobs: [], bytes: 0 };
    // A read that fails leaves the lane held, and the next round tries again.
    const fed = await feed().catch(() => false);
    const { passed } = this;
    this.passed = undefined;
    if (!fed || !passed) return;
    [this.held, this.failure] = [false, undefined];
    for (const job of passed.jobs) this.offer(job);
    void this.flush();
  }

  offer(job: Outgoing): void {
    if (job.incomingSeq <= this.offeredThrough) return;
    this.offeredThrough = job.incomingSeq;
    this.queue.push(job);
    this.queuedBytes += weightOf(job);
  }

  /** Resolves when the queue is empty: written, or forgotten after a failure. */
  flush(): Promise<void> | undefined {
    if (this.queue.length > 0) this.writing ??= this.writeQueue();
    return this.writing;
  }

  private async writeQueue(): Promise<void> {
    try {
      while (this.queue.length > 0) {
        const written = await this.writer.to(this.stream).forward(this.queue, this.events.checkFresh);
        this.heldBack = Math.max(0, this.heldBack - written.length);
        this.queue = this.queue.slice(written.length);
        this.queuedBytes = this.queue.reduce((bytes, job) => bytes + weightOf(job), 0);
        this.failure = undefined;
        this.events.confirmed(this, written);
        this.events.eased();
      }
    } catch (error) {
      this.heldBack = this.owed;
      this.offeredThrough = this.behind ?? this.offeredThrough;
      [this.queue, this.queuedBytes, this.failure] = [[], 0, error];
      this.events.failed(this);
      this.events.eased();
    }
    this.writing = undefined;
  }
}
