import type { Broker } from '../farm/broker.ts';
import { FarmError, UnreachableError } from '../job/errors.ts';
import type { JobBytes } from '../job/message.ts';
import { tokenStart } from '../job/subject.ts';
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
  /** No other job ever has it, so a late or second answer confirms nothing falsely. Set once it is in flight. */
  reply: string;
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
 * Publishes to the incoming stream in order, many at a time. Each job has its own confirmation, since a batch's says
 * neither its sequence nor whether it was a duplicate. Every job carries a message id, so it is safe to send it again
 * when the broker is silent or has answered later ones. A broker that is merely slow is waited for.
 */
export class ConfirmedPublisher {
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
      for (const { sending } of this.inOrder()) this.send(sending);
    });
  }

  private publish(job: JobBytes, settle: Sending['settle']): void {
    if (this.broker.nc.isClosed()) return settle(new FarmError('The submitter is closed.'));
    this.timer ??= setInterval(() => this.tick(), TICK_MS);
    this.queue.push({ job, settle, number: ++this.published, reply: '', sends: 0, overtakenTicks: 0 });
    this.fillWindow();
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
    return open === 0 ? Promise.resolve(results) : promise;
  }

  failAll(error: Error): void {
    const open = [...this.slots.splice(0), ...this.queue];
    [this.freeSlots.length, this.queue, this.queueStart, this.inFlightBytes, this.silentTicks] = [0, [], 0, 0, 0];
    clearInterval(this.timer);
    this.timer = undefined;
    for (const sending of open) sending?.settle(error);
  }

  private get inFlight(): number {
    return this.slots.length - this.freeSlots.length;
  }

  private inOrder(): { sending: Sending; slot: number }[] {
    const open = this.slots.flatMap((sending, slot) => (sending ? { sending, slot } : []));
    return open.toSorted((a, b) => a.sending.number - b.sending.number);
  }

  private fillWindow(): void {
    while (this.inFlight < WINDOW.jobs && this.inFlightBytes < WINDOW.bytes) {
      const next = this.queue[this.queueStart];
      if (!next) return;
      this.queue[this.queueStart] = undefined;
      if (++this.queueStart > WINDOW.jobs && this.queueStart * 2 > this.queue.length)
        [this.queue, this.queueStart] = [this.queue.slice(this.queueStart), 0];
      const slot = this.freeSlots.pop() ?? this.slots.length;
      this.slots[slot] = next;
      this.inFlightBytes += next.job.body.length;
      next.reply = `${this.inbox}${next.number}.${slot}`;
      this.send(next);
    }
  }

  private send(sending: Sending): void {
    const { broker } = this;
    if (!broker.connected) return;
    sending.sends++;
    publishBytes(broker.nc, broker.names.submit, sending.job, sending.reply);
  }

  private tick(): void {
    if (this.inFlight === 0 || ++this.silentTicks > TICKS.untilGivingUp) return this.failAll(unconfirmed());
    for (const { sending, slot } of this.inOrder()) {
      const ticks = sending.number < this.newestAnswered ? ++sending.overtakenTicks : this.silentTicks;
      if (ticks > TICKS.untilGivingUp) this.finish(slot, sending, unconfirmed());
      else if (ticks % TICKS.untilResend === 0) this.send(sending);
    }
  }

  private receive(message: Msg): void {
    const { subject } = message;
    const slot = digitsAt(subject, tokenStart(subject, subject.length), subject.length);
    const sending = this.slots[slot];
    if (sending?.reply !== subject) return;
    const { seq = 0, duplicate = false, error } = confirmationIn(message);
    if (error ? TRANSIENT_ERRORS.includes(error.err_code) : !seq) return;
    this.silentTicks = 0;
    this.newestAnswered = Math.max(this.newestAnswered, sending.number);
    const refusal = error && new FarmError(`${this.broker.names.incoming} refuses the job: ${error.description}.`);
    this.finish(slot, sending, refusal ?? { seq, duplicate, wasResent: sending.sends > 1 });
  }

  private finish(slot: number, sending: Sending, result: Confirmed | Error): void {
    this.slots[slot] = undefined;
    this.freeSlots.push(slot);
    this.inFlightBytes -= sending.job.body.length;
    sending.settle(result);
    this.fillWindow();
  }
}
