import type { Broker } from '../farm/broker.ts';
import type { Checkpoint } from '../farm/checkpoint.ts';
import { forwarded, type Outgoing } from '../farm/envelope.ts';
import { type Head, revisionAt } from '../farm/revisions.ts';
import { messageOf } from '../job/errors.ts';
import type { Log } from '../job/log.ts';
import type { StoredMessage } from '../job/message.ts';
import { scan } from '../nats/stored.ts';
import { Tail, TailRemoved } from '../nats/tail.ts';
import { weightOf } from '../records/destination.ts';
import type { Writer } from '../records/writer.ts';
import { sleep, Wakeup } from '../system/async.ts';
import { noteGarbage } from '../system/garbage.ts';
import { DecidingHead } from './deciding-head.ts';
import { Lane, type LaneEvents, SYNCED_WINDOW, WINDOW } from './lane.ts';
import type { Term } from './term.ts';

const RETRY_MS = 500;
const MOST_UNSTORED_EVENT_BYTES = 16 * 1024 * 1024;
/** Roughly what forwarding a job leaves behind: its objects, and its bytes as read, joined, decoded and sent. */
const GARBAGE = { bytes: 4096, copies: 4 };

export interface ForwarderParts {
  broker: Broker;
  writer: Writer;
  log: Log;
  term: Term;
  /** `stream` has confirmed these. */
  onRouted(stream: string, jobs: Outgoing[]): void;
  /** A stream refused a write, perhaps because it is gone. */
  onRefusal(): void;
}

/**
 * One unbroken read of the incoming stream. Each job is decided by the rules in force when it was accepted, and
 * handed to its stream's lane. After any failure but a lane's, a new forwarder goes on from `checkpoint()`.
 */
export class Forwarder {
  private readonly lanes = new Map<string, Lane>();
  private readonly room = new Wakeup();
  private readonly ended = new AbortController();
  private readonly tail: Tail;
  private position: Pick<StoredMessage, 'seq' | 'time'>;
  private readonly head: DecidingHead;
  private readonly laneEvents: LaneEvents;
  private readonly parts: ForwarderParts;
  private readonly start: Checkpoint;
  private readonly gapsAtStart: number;

  constructor(parts: ForwarderParts, start: Checkpoint) {
    this.parts = parts;
    this.start = start;
    this.gapsAtStart = parts.term.gaps;
    this.tail = new Tail(parts.broker, parts.broker.names.incoming);
    this.head = new DecidingHead(parts, start.journal);
    this.position = { seq: start.through, time: start.time };
    this.laneEvents = {
      confirmed: (lane, jobs) => parts.onRouted(lane.stream, jobs),
      failed: (lane) => this.hold(lane),
      eased: () => this.room.wake(),
      checkFresh: () => this.checkFresh(),
    };
    for (const [stream, seq] of Object.entries(start.behind))
      Object.assign(this.laneOf(stream, seq), { held: true, heldBack: start.owed?.[stream] ?? 0 });
  }

  checkpoint(): Checkpoint {
    const [behind, owed]: [Checkpoint['behind'], Checkpoint['behind']] = [{}, {}];
    for (const lane of this.lanes.values())
      if (lane.behind !== undefined) [behind[lane.stream], owed[lane.stream]] = [lane.behind, lane.owed];
    return {
      journal: this.start.journal,
      base: this.start.base,
      through: this.position.seq,
      time: this.position.time,
      behind,
      owed,
    };
  }

  /** A job that was bound for `stream` has been removed from the incoming stream. */
  discount(stream: string, incomingSeq: number): void {
    const lane = this.lanes.get(stream);
    if (lane?.held && lane.heldBack > 0 && incomingSeq <= this.position.seq) lane.heldBack--;
  }

  /** The streams that refuse writes, each with its reason. */
  refusals(): Map<string, string> {
    const refusing = [...this.lanes.values()].filter((lane) => lane.held && lane.failure);
    return new Map(refusing.map((lane) => [lane.stream, messageOf(lane.failure)]));
  }

  /** Runs until `signal` or a failure, then finishes the writes that it has begun. */
  async run(signal: AbortSignal, onReading: () => void): Promise<void> {
    const stop = (): void => this.tail.close();
    signal.addEventListener('abort', stop);
    try {
      await this.tail.open(this.start.through + 1);
      await this.head.tailOpened();
      onReading();
      for (const lane of this.lanes.values()) void this.catchUp(lane);
      while (!signal.aborted) await this.forwardBatch();
    } catch (error) {
      if (!signal.aborted) throw error;
    } finally {
      signal.removeEventListener('abort', stop);
      this.ended.abort();
      this.tail.close();
      for (const lane of this.lanes.values()) await lane.flush();
    }
  }

  private async forwardBatch(): Promise<void> {
    while (this.isFull()) await this.room.wait();
    const { events } = this.parts.writer;
    if (events.pendingBytes > MOST_UNSTORED_EVENT_BYTES) await events.flush();
    const batch = await this.tail.next();
    const last = batch.at(-1);
    if (!last) return;
    const jobs = await this.place(batch, await this.head.through(last));
    this.checkFresh();
    jobs.forEach((job) => (this.lanes.get(job.stream) ?? this.laneOf(job.stream, 0)).receive(job));
    this.position = last;
    for (const lane of this.lanes.values()) void lane.flush();
  }

  private async place(batch: StoredMessage[], head: Head): Promise<Outgoing[]> {
    const { broker } = this.parts;
    const limits = { names: broker.names, maxPayload: broker.maxPayload };
    noteGarbage(batch.reduce((sum, job) => sum + GARBAGE.bytes + GARBAGE.copies * weightOf(job), 0));
    let jobs: Outgoing[] = [];
    for (let first = batch[0]; first; first = batch[jobs.length]) {
      const revision = revisionAt(head, first.seq);
      const until = head.revisions[head.revisions.indexOf(revision) + 1]?.from ?? Infinity;
      const rules = await broker.revisions.rules(revision.hash);
      const end = batch.findLastIndex(({ seq }) => seq < until) + 1;
      jobs = jobs.concat(
        batch.slice(jobs.length, end).map((job) => forwarded(job, rules.decide(job), limits, revision.number)),
      );
    }
    return jobs;
  }

  /** While this router was out of touch, `cancel` may have taken a job that it has read out of the incoming stream. */
  private checkFresh(): void {
    const { term } = this.parts;
    if (!term.isSure || term.gaps !== this.gapsAtStart)
      throw new TailRemoved('This router was out of touch with the broker.');
  }

  private isFull(): boolean {
    let [jobs, bytes] = [0, 0];
    for (const lane of this.lanes.values()) {
      if (lane.held) continue;
      jobs += lane.queued;
      bytes += lane.queuedBytes;
    }
    const most = this.parts.writer.publisher.syncsEach ? SYNCED_WINDOW : WINDOW;
    return jobs > most.jobs || bytes > most.bytes;
  }

  private laneOf(stream: string, offeredThrough: number): Lane {
    const lane = new Lane(stream, offeredThrough, this.parts.writer, this.laneEvents);
    this.lanes.set(stream, lane);
    return lane;
  }

  private hold(lane: Lane): void {
    if (lane.held) return;
    lane.held = true;
    if (lane.failure instanceof TailRemoved) return this.tail.close(lane.failure);
    if (!this.parts.broker.connected) return;
    this.parts.log.warn({ stream: lane.stream }, `Jobs for ${lane.stream} are held back: ${messageOf(lane.failure)}.`);
    this.parts.onRefusal();
    void this.catchUp(lane);
  }

  /** Feeds a held lane from the incoming stream until it has drawn level, then makes it live. */
  private async catchUp(lane: Lane): Promise<void> {
    const { signal } = this.ended;
    let wasRefused = false;
    while (!signal.aborted) {
      const before = lane.offeredThrough;
      wasRefused ||= lane.failure !== undefined;
      await lane.catchUp(() => this.feed(lane));
      if (!lane.held) break;
      if (lane.failure instanceof TailRemoved) return this.tail.close(lane.failure);
      if (lane.offeredThrough === before) await sleep(RETRY_MS, signal);
    }
    if (wasRefused && !lane.held) this.parts.log.info({ stream: lane.stream }, `${lane.stream} takes jobs again.`);
  }

  /** Whether the lane got all its jobs up to where the forwarder was when this began. */
  private async feed(lane: Lane): Promise<boolean> {
    const { broker } = this.parts;
    const [head, position] = [this.head.latest, this.position];
    if (!head) return false;
    for await (const page of scan(broker, broker.names.incoming, { from: lane.offeredThrough + 1, to: position.seq })) {
      const jobs = await this.place(page, head);
      if (this.ended.signal.aborted) return false;
      for (const job of jobs) if (job.stream === lane.stream) lane.offer(job);
      const offered = lane.offeredThrough;
      await lane.flush();
      if (lane.offeredThrough < offered) return false;
      lane.offeredThrough = page.at(-1)?.seq ?? offered;
    }
    if (this.ended.signal.aborted) return false;
    lane.offeredThrough = Math.max(lane.offeredThrough, position.seq);
    return true;
  }
}
