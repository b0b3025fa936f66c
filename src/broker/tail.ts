import { AckPolicy, DeliverPolicy } from '@nats-io/jetstream';
import { type Msg, nanos, nuid, type Subscription } from '@nats-io/transport-node';
import type { Broker } from './connect.ts';
import { Wakeup } from './loop.ts';
import { bytesOf, type Delivery, deliveryOf, sizeOf, statusOf } from './wire.ts';

const PULL = { messages: 512, bytes: 1024 * 1024, expiresMs: 20_000, heartbeatMs: 1000 };
const SILENT_BEATS_ALLOWED = 2;

/**
 * Follows a stream in order, on a consumer of its own that takes no acks: the caller keeps its place.
 * It has one pull open at a time, and opens the next once the caller has room. It fails, for good, on a gap, a
 * disconnect, a deleted consumer or silence.
 */
export class Tail {
  private readonly name = nuid.next().slice(-10);
  private readonly inbox: string;
  private readonly arrival = new Wakeup();
  private subscription: Subscription | undefined;
  private watchdog: NodeJS.Timeout | undefined;
  private received: Delivery[] = [];
  private receivedBytes = 0;
  private pull: { inbox: string; messages: number; bytes: number } | undefined;
  private pulls = 0;
  private consumerSeq = 0;
  private silentBeats = 0;
  private failure: Error | undefined;
  private readonly onDown = (): void => this.fail(new Error('The connection to the broker is down.'));

  constructor(
    private readonly broker: Broker,
    private readonly stream: string,
  ) {
    this.inbox = broker.newInbox();
  }

  /** Returns how many messages are already waiting. */
  async open(fromSeq: number): Promise<number> {
    this.broker.on('down', this.onDown);
    const info = await this.broker.jsm.consumers.add(this.stream, {
      name: this.name,
      description: 'render-router reads here, and keeps its place elsewhere',
      ack_policy: AckPolicy.None,
      deliver_policy: DeliverPolicy.StartSequence,
      opt_start_seq: fromSeq,
      mem_storage: true,
      num_replicas: 1,
      inactive_threshold: nanos(10_000),
    });
    if (this.failure) throw this.failure;
    this.subscription = this.broker.nc.subscribe(`${this.inbox}.*`, {
      callback: (error, message) => (error ? this.fail(error) : this.receive(message)),
    });
    this.watchdog = setInterval(() => {
      if (this.pull && ++this.silentBeats > SILENT_BEATS_ALLOWED)
        this.fail(new Error(`${this.stream} has gone silent.`));
    }, PULL.heartbeatMs);
    return info.num_pending;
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

  close(): void {
    if (this.subscription && this.broker.connected) {
      // If this is lost, the consumer expires by itself.
      this.broker.nc.publish(`$JS.API.CONSUMER.DELETE.${this.stream}.${this.name}`, '', {
        reply: `${this.inbox}.gone`,
      });
    }
    this.fail(new Error('The reader is closed.'));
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
    if (this.pull || this.failure || this.received.length > PULL.messages || this.receivedBytes > PULL.bytes) return;
    const bytes = Math.max(PULL.bytes, this.broker.maxPayload * 2);
    this.pull = { inbox: `${this.inbox}.${++this.pulls}`, messages: PULL.messages, bytes };
    this.silentBeats = 0;
    const request = {
      batch: PULL.messages,
      max_bytes: bytes,
      expires: nanos(PULL.expiresMs),
      idle_heartbeat: nanos(PULL.heartbeatMs),
    };
    this.broker.nc.publish(`$JS.API.CONSUMER.MSG.NEXT.${this.stream}.${this.name}`, JSON.stringify(request), {
      reply: this.pull.inbox,
    });
  }

  private endPull(): void {
    this.pull = undefined;
    this.pullIfRoom();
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
    this.arrival.wake();
    if (this.pull && (--this.pull.messages === 0 || (this.pull.bytes -= size) <= 0)) this.endPull();
  }

  private receiveStatus(message: Msg): void {
    if (message.subject !== this.pull?.inbox) return;
    const { header } = bytesOf(message);
    const status = statusOf(header);
    if (status === 100) {
      // Without this, a lost last delivery would stay unnoticed until the next one.
      const sent = Number(message.headers?.get('Nats-Last-Consumer'));
      if (sent > this.consumerSeq) this.fail(new Error('A delivery went missing.'));
    } else if (status === 408 || /MaxBytes|Batch Completed/.test(header)) this.endPull();
    else this.fail(new Error(`Reading ${this.stream} ended: ${header.split('\r\n', 1).join('').slice(9)}.`));
  }
}
