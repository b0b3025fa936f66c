import type { Broker } from '../farm/broker.ts';
import { FarmError, UnreachableError } from '../job/errors.ts';
import type { JobBytes } from '../job/message.ts';
import { tokenStart } from '../job/subject.ts';
import { atomicCount, sendAtomically } from '../nats/atomic.ts';
import type { Msg } from '../nats/client.ts';
import { TRANSIENT_ERRORS } from '../nats/errors.ts';
import { publishBytes } from '../nats/wire.ts';
import { digitsAt } from '../text/text.ts';

const WINDOW = { jobs: 1024, bytes: 8 * 1024 * 1024 };
const TICK_MS = 500;
const TICKS = { untilResend: 4, untilGivingUp: 40 };

export interface Stored {
  seq: number;
  duplicate: boolean;
}

/** The broker's answer. A duplicate of a job that was sent more than once may be of its own first copy. */
export interface Confirmed extends Stored {
  wasResent: boolean;
}

interface Confirmation extends Partial<Stored> {
  error?: { err_code: number; description: string };
}

interface Sending {
  job: JobBytes;
  settle: (result: Confirmed | Error) => void;
  number: number;
  /** No other job ever has it, so a late or second answer confirms nothing falsely. Set once it is sent by itself. */
  reply: string;
  slot: number;
  sends: number;
  /** Ticks since a later job was first answered before it. */
  overtakenTicks: number;
}

/** Empty when the stream has no leader just now, or the answer is from some other subscriber. */
function confirmationIn(message: Msg): Confirmation {
  try {
    return (JSON.parse(message.string()) as Confirmation | null) ?? {};
  } catch {
    return {};
  }
}

const unconfirmed = (): Error =>
  new UnreachableError(
    'The broker did not confirm the job, which may or may not be stored. It is safe to submit it again.',
  );

/**
 * Publishes to the incoming stream in order, many at a time. An atomic batch that is refused, as for one duplicate, is sent
 * again job by job, and then each has its own answer. Every job carries a message id, so it is safe to send it again
 * when the broker is silent or has answered later ones. A broker that is merely slow is waited for.
 */
export class ConfirmedPublisher {
  /** Whether the broker syncs for each message. Jobs then go in rounds, and a large round is one atomic batch. */
  syncsEach = true;
  /** The round that is in flight as an atomic batch. */
  private batch: { reply: string; jobs: Sending[] } | undefined;
  private readonly inbox: string;
  /** The jobs in flight. A Map would keep each alive until a full collection. */
  private readonly slots: (Sending | undefined)[] = [];
  private readonly freeSlots: number[] = [];
  private queue: (Sending | undefined)[] = [];
  private queueStart = 0;
  private inFlightBytes = 0;
  private published = 0;
  private newestAnswered = 0;
  private silentTicks = 0;
  private timer: NodeJS.Timeout | undefined;
  private readonly broker: Broker;

  constructor(broker: Broker) {
    this.broker = broker;
    this.inbox = [broker.newInbox(), ''].join('.');
    broker.nc.subscribe(`${this.inbox}>`, {
      callback: (error, message) => (error ? undefined : this.receive(message)),
    });
    broker.on('refused', (error) => this.failAll(error));
    broker.on('up', () => {
      for (const sending of this.inOrder()) this.send(sending);
    });
  }

  private publish(job: JobBytes, settle: Sending['settle']): void {
    if (this.broker.nc.isClosed()) return settle(new FarmError('The submitter is closed.'));
    this.timer ??= setInterval(() => this.tick(), TICK_MS);
    this.queue.push({ job, settle, number: ++this.published, reply: '', slot: 0, sends: 0, overtakenTicks: 0 });
  }

  /** Resolves with each job's answer, in order. */
  publishAll(jobs: readonly JobBytes[]): Promise<(Confirmed | Error)[]> {
    const { promise, resolve } = Promise.withResolvers<(Confirmed | Error)[]>();
    const results: (Confirmed | Error)[] = [];
    let open = jobs.length;
    for (const [index, job] of jobs.entries()) {
      this.publish(job, (result) => {
        results[index] = result;
        if (--open === 0) resolve(results);
      });
    }
    this.fillWindow();
    return open === 0 ? Promise.resolve(results) : promise;
  }

  failAll(error: Error): void {
    const open = [...this.slots.splice(0), ...this.queue];
    [this.freeSlots.length, this.queue, this.queueStart, this.inFlightBytes, this.silentTicks] = [0, [], 0, 0, 0];
    clearInterval(this.timer);
    [this.timer, this.batch] = [undefined, undefined];
    for (const sending of open) sending?.settle(error);
  }

  private get inFlight(): number {
    return this.slots.length - this.freeSlots.length;
  }

  private inOrder(): Sending[] {
    return this.slots.filter((sending) => sending !== undefined).toSorted((a, b) => a.number - b.number);
  }

  private *queued(): Generator<JobBytes> {
    for (let at = this.queueStart, next; (next = this.queue[at]); at++) yield next.job;
  }

  /** Takes the next job into the window. */
  private admit(): Sending | undefined {
    const next = this.queue[this.queueStart];
    if (!next) return undefined;
    this.queue[this.queueStart] = undefined;
    if (++this.queueStart > WINDOW.jobs && this.queueStart * 2 > this.queue.length)
      [this.queue, this.queueStart] = [this.queue.slice(this.queueStart), 0];
    next.slot = this.freeSlots.pop() ?? this.slots.length;
    this.slots[next.slot] = next;
    this.inFlightBytes += next.job.body.length;
    return next;
  }

  private fillWindow(): void {
    const { broker, syncsEach } = this;
    // A later job must not be stored while an earlier batch may yet be refused.
    if (this.inFlight > 0 && (syncsEach || this.batch)) return;
    const count = syncsEach && broker.connected ? atomicCount(this.queued(), broker.maxPayload) : 0;
    if (count > 0) {
      const jobs = Array.from({ length: count }, () => this.admit() as Sending);
      for (const sending of jobs) sending.sends++;
      this.batch = { jobs, reply: `${this.inbox}${this.published}-${jobs[0]?.number}` };
      return sendAtomically(
        broker,
        jobs.map(({ job }) => job),
        () => broker.names.submit,
        this.batch.reply,
      );
    }
    for (let next; this.inFlight < WINDOW.jobs && this.inFlightBytes < WINDOW.bytes && (next = this.admit());)
      this.send(next);
  }

  private send(sending: Sending): void {
    const { broker } = this;
    if (!broker.connected) return;
    sending.sends++;
    sending.reply ||= `${this.inbox}${sending.number}.${sending.slot}`;
    publishBytes(broker.nc, broker.names.submit, sending.job, sending.reply);
  }

  private tick(): void {
    if (this.inFlight === 0 || ++this.silentTicks > TICKS.untilGivingUp) return this.failAll(unconfirmed());
    for (const sending of this.inOrder()) {
      const ticks = sending.number < this.newestAnswered ? ++sending.overtakenTicks : this.silentTicks;
      if (ticks > TICKS.untilGivingUp) this.finish(sending, unconfirmed());
      else if (ticks % TICKS.untilResend === 0) this.send(sending);
    }
  }

  private receive(message: Msg): void {
    const { subject } = message;
    if (subject === this.batch?.reply) return this.receiveForBatch(this.batch.jobs, confirmationIn(message));
    const slot = digitsAt(subject, tokenStart(subject, subject.length), subject.length);
    const sending = this.slots[slot];
    if (sending?.reply !== subject) return;
    const { seq = 0, duplicate = false, error } = confirmationIn(message);
    if (error ? TRANSIENT_ERRORS.includes(error.err_code) : !seq) return;
    this.silentTicks = 0;
    this.newestAnswered = Math.max(this.newestAnswered, sending.number);
    const refusal = error && new FarmError(`${this.broker.names.incoming} refuses the job: ${error.description}.`);
    this.finish(sending, refusal ?? { seq, duplicate, wasResent: sending.sends > 1 });
  }

  private receiveForBatch(jobs: Sending[], { seq = 0, error }: Confirmation): void {
    this.batch = undefined;
    if (!error && !seq) return;
    this.silentTicks = 0;
    for (const [index, sending] of jobs.entries()) {
      if (this.slots[sending.slot] !== sending) continue;
      if (!error) this.finish(sending, { seq: seq - jobs.length + 1 + index, duplicate: false, wasResent: false });
      // It was not stored, so its next send is its first. One that has been sent again is on its way already.
      else if (--sending.sends === 0) this.send(sending);
    }
  }

  private finish(sending: Sending, result: Confirmed | Error): void {
    const { slot } = sending;
    this.slots[slot] = undefined;
    this.freeSlots.push(slot);
    this.inFlightBytes -= sending.job.body.length;
    sending.settle(result);
    this.fillWindow();
  }
}
