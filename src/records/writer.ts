import type { Broker } from '../farm/broker.ts';
import type { StreamTail } from '../farm/checkpoint.ts';
import { BatchPublisher } from '../nats/batch.ts';
import { Destination, type DestinationParts } from './destination.ts';
import { EventLog } from './event-log.ts';
import { syncsEachMessage } from './sync-probe.ts';

/** The lead's destinations. */
export class Writer {
  readonly events: EventLog;
  readonly withdrawn = new Set<string>();
  readonly publisher: BatchPublisher;
  readonly confirmLead: DestinationParts['confirmLead'];
  readonly broker: Broker;
  private readonly destinations = new Map<string, Destination>();
  private readonly onUp = (): void => {
    this.destinations.forEach((destination) => destination.doubt());
    void this.learnSyncing();
  };

  constructor(broker: Broker, confirmLead: DestinationParts['confirmLead']) {
    this.broker = broker;
    this.confirmLead = confirmLead;
    this.events = new EventLog(broker);
    this.publisher = new BatchPublisher(broker);
    broker.on('up', this.onUp);
  }

  /** Only speed depends on the answer, so without one the last guess stands. */
  async learnSyncing(): Promise<void> {
    const { publisher } = this;
    publisher.syncsEach = await Promise.resolve(this.confirmLead())
      .then(() => syncsEachMessage(this.broker))
      .catch(() => publisher.syncsEach);
  }

  /** Goes on from where the last lead's events end. */
  resume(tails: Record<string, StreamTail>): void {
    for (const [stream, tail] of Object.entries(tails)) this.to(stream).tail = tail;
  }

  to(brokerStream: string): Destination {
    return this.destinations.getOrInsertComputed(brokerStream, () => new Destination(this, brokerStream));
  }

  tails(): Record<string, StreamTail> {
    return Object.fromEntries([...this.destinations].flatMap(([stream, { tail }]) => (tail ? [[stream, tail]] : [])));
  }

  close(): void {
    this.broker.off('up', this.onUp);
    this.publisher.close();
  }
}
