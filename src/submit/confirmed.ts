import type { Msg } from '@nats-io/transport-node';
import type { Broker } from '../broker/connect.ts';
import { publishBytes } from '../broker/wire.ts';
import { FarmError, UnreachableError } from '../job/errors.ts';
import type { JobBytes } from '../job/message.ts';
import { tokenStart } from '../job/subject.ts';
import { digitsAt } from '../job/text.ts';

const WINDOW = { jobs: 1024, bytes: 8 * 1024 * 1024 };
const RESEND_AFTER_MS = 2000;
const GIVE_UP_AFTER_MS = 20_000;
/** JetStream is unavailable; too many requests; the same id is being stored. */
const TRANSIENT_ERRORS = new Set([10_008, 10_167, 10_158]);

export interface Stored {
  seq: number;
  duplicate: boolean;
}

interface Confirmation extends Partial<Stored> {
  error?: { err_code: number; description: string };
}

interface Sending {
  job: JobBytes;
  settle: (result: Stored | Error) => void;
  order: number;
  sends: number;
}

/**
 * Publishes to the incoming stream in order, many at a time. Each job has its own confirmation, since a batch's says
 * neither its sequence nor whether it was a duplicate. Every job carries a message id, so sending it again is safe.
 *
 * A job in flight has a slot, with a reply subject. While an answer may still come, that subject is given to no other
 * job, which it would confirm falsely.
 */
export class ConfirmedPublisher {
  private readonly inbox: string;
  private replySubjects: (string | undefined)[] = [];
  private readonly slots: (Sending | undefined)[] = [];
  private readonly freeSlots: number[] = [];
  private queue: (Sending | undefined)[] = [];
  private queueStart = 0;
  private inFlightBytes = 0;
  private readonly counts = { jobs: 0, answers: 0, subjects: 0 };
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly broker: Broker) {
    this.inbox = broker.newInbox();
    broker.nc.subscribe(`${this.inbox}.>`, {
      callback: (error, message) => (error ? undefined : this.receive(message)),
    });
    broker.on('refused', (error) => this.failAll(error));
    broker.on('up', () => this.resend());
  }

  publish(job: JobBytes, settle: Sending['settle']): void {
    if (this.broker.nc.isClosed()) return settle(new FarmError('The submitter is closed.'));
    this.timer ??= this.watchForSilence();
    this.queue.push({ job, settle, order: this.counts.jobs++, sends: 0 });
    this.fillWindow();
  }

  failAll(error: Error): void {
    const open = [...this.slots.splice(0), ...this.queue];
    [this.freeSlots.length, this.queue, this.queueStart, this.inFlightBytes] = [0, [], 0, 0];
    this.replySubjects = [];
    clearInterval(this.timer);
    this.timer = undefined;
    for (const sending of open) sending?.settle(error);
  }

  private get inFlight(): number {
    return this.slots.length - this.freeSlots.length;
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
      this.send(slot, next);
    }
  }

  private send(slot: number, sending: Sending): void {
    const { broker } = this;
    if (!broker.connected) return;
    sending.sends++;
    const reply = (this.replySubjects[slot] ??= [this.inbox, this.counts.subjects++, slot].join('.'));
    publishBytes(broker.nc, broker.names.submit, sending.job, reply);
  }

  private resend(): void {
    const open = this.slots.flatMap((sending, slot) => (sending ? { sending, slot } : []));
    for (const { slot, sending } of open.toSorted((a, b) => a.sending.order - b.sending.order))
      this.send(slot, sending);
  }

  private watchForSilence(): NodeJS.Timeout {
    const checkEveryMs = RESEND_AFTER_MS / 4;
    let [answers, silentMs] = [this.counts.answers, 0];
    return setInterval(() => {
      silentMs = answers === this.counts.answers ? silentMs + checkEveryMs : 0;
      ({ answers } = this.counts);
      if (this.inFlight === 0 || silentMs > GIVE_UP_AFTER_MS) {
        const advice = 'It is safe to submit it again.';
        this.failAll(
          new UnreachableError(`The broker did not confirm the job, which may or may not be stored. ${advice}`),
        );
      } else if (silentMs > 0 && silentMs % RESEND_AFTER_MS === 0) this.resend();
    }, checkEveryMs);
  }

  private receive(message: Msg): void {
    const { subject } = message;
    const slot = digitsAt(subject, tokenStart(subject, subject.length), subject.length);
    const sending = subject === this.replySubjects[slot] ? this.slots[slot] : undefined;
    const text = sending && message.string();
    // An empty answer means that the stream has no leader just now.
    if (!sending || !text) return;
    const { seq = 0, duplicate = false, error } = JSON.parse(text) as Confirmation;
    if (error && TRANSIENT_ERRORS.has(error.err_code)) return;
    this.slots[slot] = undefined;
    if (sending.sends > 1) this.replySubjects[slot] = undefined;
    this.freeSlots.push(slot);
    this.inFlightBytes -= sending.job.body.length;
    this.counts.answers++;
    if (error) sending.settle(new FarmError(`${this.broker.names.incoming} refuses the job: ${error.description}.`));
    else sending.settle({ seq, duplicate: duplicate && sending.sends === 1 });
    this.fillWindow();
  }
}
