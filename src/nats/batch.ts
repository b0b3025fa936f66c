import { type Msg, nuid, type Subscription } from '@nats-io/transport-node';
import type { Addressed } from '../job/message.ts';
import { atomicCount, sendAtomically } from './atomic.ts';
import type { Connection } from './connection.ts';
import { API_ERROR, explained, TRANSIENT_ERRORS } from './errors.ts';
import { publishBytes } from './wire.ts';

/** The broker reports progress this often, so that a slow disk can be told from a lost batch. */
const ACK_EVERY = 256;
const SILENCE_MS = 3000;

/** The stream said no. A time-out or a 503 is no refusal: part of the write may be stored, or may yet be. */
export class WriteRefused extends Error {}

const NO_REFUSALS = new Set([...TRANSIENT_ERRORS, API_ERROR.wrongLastSequence, API_ERROR.writeInFlight]);

interface Answer {
  type?: 'ack' | 'gap' | 'err';
  error?: { err_code: number; description: string };
  seq?: number;
  count?: number;
}

interface Open {
  size: number;
  timer: NodeJS.Timeout;
  settle: (result: number | Error) => void;
}

/**
 * Confirmed writes by the broker's fast-ingest protocol (ADR-50): the reply subject numbers each message, a gap or
 * refusal ends the batch, and one answer confirms them all.
 */
export class BatchPublisher {
  /** Whether the broker syncs for each message. Long runs then go as atomic batches. */
  syncsEach = true;
  private readonly inbox: string;
  private readonly subscription: Subscription;
  private readonly open = new Map<string, Open>();
  private readonly idPrefix = nuid.next().slice(-8);
  private batches = 0;
  private readonly onDown = (): void => {
    for (const batch of this.open.values()) batch.settle(new Error('the connection to the broker is down'));
  };
  private readonly broker: Connection;

  constructor(broker: Connection) {
    this.broker = broker;
    this.inbox = `${broker.inboxPrefix}.${this.idPrefix}`;
    this.subscription = broker.nc.subscribe(`${this.inbox}.>`, {
      callback: (error, message) => (error ? undefined : this.receive(message)),
    });
    broker.on('down', this.onDown);
  }

  /**
   * Sends messages for one stream. Resolves with the sequence of the last that was stored: duplicates are skipped,
   * but a single duplicate gives its first copy's. After a failure, any of them may be stored.
   */
  async publish(messages: readonly Addressed[]): Promise<number> {
    const count = this.syncsEach ? atomicCount(messages, this.broker.maxPayload) : 0;
    if (count === 0) return this.ingest(messages);
    const [id, first] = [this.nextId(), messages.slice(0, count)];
    sendAtomically(this.broker, first, ({ subject }) => subject, `${this.inbox}.${id}.atomic`);
    // One duplicate has it refused whole. Without it, the broker says how far it will go.
    const last = await this.confirmation(id, count).catch((error: unknown) =>
      error instanceof WriteRefused ? this.ingest(first) : Promise.reject(explained(error)),
    );
    return count < messages.length ? Math.max(last, await this.publish(messages.slice(count))) : last;
  }

  private nextId(): string {
    if (!this.broker.connected) throw new Error('the connection to the broker is down');
    return this.idPrefix + (this.batches++).toString(36);
  }

  private ingest(messages: readonly Addressed[]): Promise<number> {
    const id = this.nextId();
    const size = messages.length;
    // `join` gives one flat string, where a template would give a tree to be walked for each message.
    const prefix = [this.inbox, id, ACK_EVERY, 'fail.'].join('.');
    let number = 0;
    for (const message of messages) {
      const operation = ++number === size ? '.2.$FI' : number === 1 ? '.0.$FI' : '.1.$FI';
      const reply = size === 1 ? `${this.inbox}.${id}.one` : prefix + number + operation;
      publishBytes(this.broker.nc, message.subject, message, reply);
    }
    return this.confirmation(id, size);
  }

  close(): void {
    this.broker.off('down', this.onDown);
    this.subscription.unsubscribe();
    this.onDown();
  }

  [Symbol.dispose](): void {
    this.close();
  }

  /** These closures must not see the messages: a Map's discarded tables would keep them until a full collection. */
  private confirmation(id: string, size: number): Promise<number> {
    return new Promise((resolve, reject) => {
      const settle = (result: number | Error): void => {
        clearTimeout(timer);
        this.open.delete(id);
        if (result instanceof Error) reject(result);
        else resolve(result);
      };
      const timer = setTimeout(() => settle(new Error('the stream did not answer')), SILENCE_MS);
      this.open.set(id, { size, timer, settle });
    });
  }

  private receive(message: Msg): void {
    const start = this.inbox.length + 1;
    const batch = this.open.get(message.subject.slice(start, message.subject.indexOf('.', start)));
    if (!batch) return;
    if (message.data.length === 0) return batch.settle(new Error('the stream is missing, or has no leader'));
    const { type, error, seq, count = 1 } = message.json<Answer>();
    if (error) batch.settle(new (NO_REFUSALS.has(error.err_code) ? Error : WriteRefused)(error.description));
    else if (type === 'ack') batch.timer.refresh();
    else if (type || seq === undefined || count !== batch.size) batch.settle(new Error('part of a batch went missing'));
    else batch.settle(seq);
  }
}
