import { AckPolicy, DeliverPolicy } from '@nats-io/jetstream';
import { type Msg, nanos, nuid, type Subscription } from '@nats-io/transport-node';
import { headerValue } from '../job/headers.ts';
import { Wakeup } from '../system/async.ts';
import type { Connection } from './connection.ts';
import { API_ERROR, ifPresent, isApiError } from './errors.ts';
import { leaderInfo } from './stored.ts';
import { bytesOf, type Delivery, deliveryOf, pullSubject, sizeOf, statusOf } from './wire.ts';

const PULL = { messages: 256, bytes: 1024 * 1024, expiresMs: 20_000, heartbeatMs: 1000 };
const SILENT_BEATS_ALLOWED = 2;
/** Routers of every version find each other's tails by this, so it must not change. */
const DESCRIPTION = 'render-router reads here, and keeps its place elsewhere';

/** No fault: another reader can start at once. */
export class TailRemoved extends Error {}

export async function tailsOn({ jsm }: Connection, stream: string): Promise<string[]> {
  const tails: string[] = [];
  for await (const { name, config } of jsm.consumers.list(stream))
    if (config.description === DESCRIPTION) tails.push(name);
  return tails;
}

/** Once this resolves, no tail that was open on `stream` is handed another message. That holds on a single server. */
export async function removeTails(broker: Connection, stream: string): Promise<void> {
  const tails = await tailsOn(broker, stream);
  await Promise.all(tails.map((name) => ifPresent(broker.jsm.consumers.delete(stream, name))));
}

/**
 * Follows a stream in order, on a consumer of its own that takes no acks: the caller keeps its place.
 * It pulls while the caller has room: one pull at a time, or two in a backlog, so that the broker never waits for the
 * next. It fails, for good, on a gap, a disconnect, a deleted consumer or silence.
 */
export class Tail {
  private readonly name = nuid.next().slice(-10);
  private readonly inbox: string;
  private readonly arrival = new Wakeup();
  private subscription: Subscription | undefined;
  private watchdog: NodeJS.Timeout | undefined;
  private received: Delivery[] = [];
  private receivedBytes = 0;
  /** What the open pulls may still bring. The broker says how much was left of a pull that it ends. */
  private askedBytes = 0;
  private batch = PULL.messages;
  /** Grows if a job is larger, as one is that was stored before `max_payload` was lowered. */
  private pullBytes = PULL.bytes;
  private hasBacklog = false;
  private consumerSeq = 0;
  private silentBeats = 0;
  private failure: Error | undefined;
  private readonly onDown = (): void => this.fail(new Error('The connection to the broker is down.'));
  private readonly broker: Connection;
  private readonly stream: string;

  constructor(broker: Connection, stream: string) {
    this.broker = broker;
    this.stream = stream;
    this.inbox = broker.newInbox();
  }

  async open(fromSeq: number): Promise<void> {
    this.broker.on('down', this.onDown);
    const config = {
      name: this.name,
      description: DESCRIPTION,
      ack_policy: AckPolicy.None,
      deliver_policy: DeliverPolicy.StartSequence,
      opt_start_seq: fromSeq,
      inactive_threshold: nanos(10_000),
    };
    const { consumers } = this.broker.jsm;
    const info = await consumers
      .add(this.stream, { ...config, mem_storage: true, num_replicas: 1 })
      .catch(async (error: unknown) => {
        // An account may have limits only for the stream's own number of replicas.
        if (!isApiError(error, API_ERROR.noLimitsForTier)) throw error;
        return consumers.add(this.stream, {
          ...config,
          num_replicas: (await leaderInfo(this.broker, this.stream)).config.num_replicas,
        });
      });
    this.batch = Math.min(PULL.messages, info.config.max_batch || Infinity);
    if (this.failure) throw this.failure;
    this.subscription = this.broker.nc.subscribe(this.inbox, {
      callback: (error, message) => (error ? this.fail(error) : this.receive(message)),
    });
    this.watchdog = setInterval(() => {
      if (this.askedBytes > 0 && ++this.silentBeats > SILENT_BEATS_ALLOWED)
        this.fail(new Error(`${this.stream} has gone silent.`));
    }, PULL.heartbeatMs);
  }

  /** Everything that has arrived since the last call: at least one message. */
  async next(): Promise<Delivery[]> {
    this.pullIfRoom();
    while (this.received.length === 0 && !this.failure) await this.arrival.wait();
    if (this.failure) throw this.failure;
    const batch = this.received;
    this.received = [];
    this.receivedBytes = 0;
    this.pullIfRoom();
    return batch;
  }

  close(why = new Error('The reader is closed.')): void {
    if (this.subscription && this.broker.connected) {
      // If this is lost, the consumer expires by itself.
      this.broker.nc.publish(`${this.broker.api}.CONSUMER.DELETE.${this.stream}.${this.name}`, '', {
        reply: `${this.inbox}.gone`,
      });
    }
    this.fail(why);
    this.subscription = undefined;
  }

  private fail(error: Error): void {
    this.failure ??= error;
    clearInterval(this.watchdog);
    this.broker.off('down', this.onDown);
    this.subscription?.unsubscribe();
    this.arrival.wake();
  }

  private pullIfRoom(): void {
    const bytes = (this.pullBytes = Math.max(this.pullBytes, this.broker.maxPayload * 2));
    if (this.askedBytes > (this.hasBacklog ? bytes : 0) || this.failure) return;
    if (this.received.length > PULL.messages || this.receivedBytes > PULL.bytes) return;
    this.askedBytes += bytes;
    this.silentBeats = 0;
    const request = {
      batch: this.batch,
      max_bytes: bytes,
      expires: nanos(PULL.expiresMs),
      idle_heartbeat: nanos(PULL.heartbeatMs),
    };
    this.broker.nc.publish(pullSubject(this.broker, this.stream, this.name), JSON.stringify(request), {
      reply: this.inbox,
    });
  }

  private receive(message: Msg): void {
    this.silentBeats = 0;
    const { reply } = message;
    if (!reply) return this.receiveStatus(message);
    const delivery = deliveryOf(message, reply);
    if (delivery.consumerSeq !== ++this.consumerSeq) return this.fail(new Error('A delivery went missing.'));
    const size = sizeOf(message);
    this.received.push(delivery);
    this.receivedBytes += size;
    this.askedBytes -= size;
    this.hasBacklog = delivery.pending > 0;
    this.arrival.wake();
  }

  private receiveStatus(message: Msg): void {
    const { header } = bytesOf(message);
    // Every end of a pull has the code 409, so only its words tell a harmless one.
    const status = statusOf(header);
    if (status === 100) {
      // Without this, a lost last delivery would stay unnoticed until the next one.
      const sent = Number(headerValue(header, 'Nats-Last-Consumer'));
      if (sent > this.consumerSeq) this.fail(new Error('A delivery went missing.'));
    } else if (status === 408 || /MaxBytes|Batch Completed/.test(header)) {
      const unused = Number(headerValue(header, 'Nats-Pending-Bytes') ?? 0);
      this.askedBytes -= unused;
      if (status === 409 && unused === this.pullBytes) this.pullBytes *= 2;
      this.pullIfRoom();
    } else {
      const why = `Reading ${this.stream} ended: ${header.split('\r\n', 1).join('').slice(9)}.`;
      this.fail(status === 503 || header.includes('Consumer Deleted') ? new TailRemoved(why) : new Error(why));
    }
  }
}
