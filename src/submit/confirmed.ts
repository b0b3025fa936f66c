import type { Msg } from '@nats-io/transport-node';
import type { Broker } from '../broker/connect.ts';
import { publishBytes } from '../broker/wire.ts';
import { FarmError, UnreachableError } from '../job/errors.ts';
import type { JobBytes } from '../job/message.ts';

const WINDOW = { jobs: 1024, bytes: 8 * 1024 * 1024 };
const RESEND_AFTER_MS = 2000;
const GIVE_UP_AFTER_MS = 20_000;

export interface Stored {
  seq: number;
  duplicate: boolean;
}

interface Sending {
  job: JobBytes;
  resolve: (stored: Stored) => void;
  reject: (error: Error) => void;
  sends: number;
}

/**
 * Publishes to the incoming stream in order, many at a time, each with its own confirmation. Every job carries a
 * message id, so sending it again after silence is safe.
 */
export class ConfirmedPublisher {
  private readonly inbox: string;
  private readonly inFlight = new Map<number, Sending>();
  private queue: Sending[] = [];
  private queueStart = 0;
  private inFlightBytes = 0;
  private sent = 0;
  private heardAt = 0;
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly broker: Broker) {
    this.inbox = `${broker.newInbox()}.`;
    broker.nc.subscribe(`${this.inbox}*`, {
      callback: (error, message) => (error ? undefined : this.receive(message)),
    });
    broker.on('refused', (error) => this.failAll(error));
    broker.on('up', () => this.resend());
  }

  publish(job: JobBytes): Promise<Stored> {
    return new Promise((resolve, reject) => {
      if (this.broker.nc.isClosed()) throw new FarmError('The submitter is closed.');
      if (!this.timer) {
        this.heardAt = performance.now();
        this.timer = setInterval(() => this.checkSilence(), RESEND_AFTER_MS / 4);
      }
      this.queue.push({ job, resolve, reject, sends: 0 });
      this.fillWindow();
    });
  }

  failAll(error: Error): void {
    for (const { reject } of [...this.inFlight.values(), ...this.queue.slice(this.queueStart)]) reject(error);
    this.inFlight.clear();
    [this.queue, this.queueStart, this.inFlightBytes] = [[], 0, 0];
    clearInterval(this.timer);
    this.timer = undefined;
  }

  private fillWindow(): void {
    while (this.inFlight.size < WINDOW.jobs && this.inFlightBytes < WINDOW.bytes) {
      const next = this.queue[this.queueStart];
      if (!next) break;
      if (++this.queueStart > WINDOW.jobs && this.queueStart * 2 > this.queue.length)
        [this.queue, this.queueStart] = [this.queue.slice(this.queueStart), 0];
      this.inFlight.set(++this.sent, next);
      this.inFlightBytes += next.job.body.length;
      this.send(this.sent, next);
    }
  }

  private send(number: number, sending: Sending): void {
    if (!this.broker.connected) return;
    sending.sends++;
    publishBytes(this.broker.nc, this.broker.names.submit, sending.job, this.inbox + number);
  }

  private resend(): void {
    for (const [number, sending] of this.inFlight) this.send(number, sending);
  }

  private checkSilence(): void {
    const silentMs = performance.now() - this.heardAt;
    if (this.inFlight.size === 0 || silentMs > GIVE_UP_AFTER_MS) {
      this.failAll(
        new UnreachableError(
          'The broker did not confirm the job, which may or may not be stored. It is safe to submit it again.',
        ),
      );
    } else if (silentMs > RESEND_AFTER_MS && silentMs % RESEND_AFTER_MS < RESEND_AFTER_MS / 4) this.resend();
  }

  private receive(message: Msg): void {
    const number = Number(message.subject.slice(this.inbox.length));
    const sending = this.inFlight.get(number);
    // An empty answer means that the stream has no leader just now.
    if (!sending || message.data.length === 0) return;
    const {
      seq = 0,
      duplicate = false,
      error,
    } = message.json<Partial<Stored> & { error?: { err_code: number; description: string } }>();
    if (error && TRANSIENT_ERRORS.has(error.err_code)) return;
    this.heardAt = performance.now();
    this.inFlight.delete(number);
    this.inFlightBytes -= sending.job.body.length;
    if (error) sending.reject(new FarmError(`${this.broker.names.incoming} refuses the job: ${error.description}.`));
    else sending.resolve({ seq, duplicate: duplicate && sending.sends === 1 });
    this.fillWindow();
  }
}

/** JetStream is unavailable; too many requests; the same id is being stored. */
const TRANSIENT_ERRORS = new Set([10_008, 10_167, 10_158]);
