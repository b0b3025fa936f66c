import type { Broker } from '../farm/broker.ts';
import type { Checkpoint, StreamTail } from '../farm/checkpoint.ts';
import type { RecordEvent } from '../job/lifecycle.ts';
import { scan, streamInfo } from '../nats/stored.ts';
import { acksOf, terminationsOf } from './advisories.ts';
import { eventsIn, sightingOf } from './events.ts';
import { Unclaimed } from './unclaimed.ts';

/** Reads what a stream has, or had, past `tail` and up to `last`. Each job that is there goes to `onSighting`. */
export async function survey(
  broker: Broker,
  brokerStream: string,
  tail: StreamTail,
  last: number,
  onSighting: (event: RecordEvent) => unknown,
): Promise<Unclaimed> {
  const { names } = broker;
  const [tickets, ackedAt] = [new Map<number, string>(), new Map<number, number>()];
  const isWithin = (seq: number): boolean => seq > tail.seq && seq <= last;
  for await (const page of scan(broker, brokerStream, { from: tail.seq + 1, to: last })) {
    for (const message of page) {
      const event = sightingOf(names, brokerStream, message);
      tickets.set(message.seq, event.ticket);
      await onSighting(event);
    }
  }
  if (tickets.size < last - tail.seq) {
    const stream = names.streamOf(brokerStream);
    // Acks first: they are purged only once they are among the events.
    const advisories = [
      ...(await Array.fromAsync(acksOf(broker, brokerStream))).flat(),
      ...(await terminationsOf(broker, brokerStream)),
    ];
    for (const { seq, at } of advisories) if (isWithin(seq)) ackedAt.set(seq, at);
    for await (const page of scan(broker, names.events, { from: tail.since + 1, to: Number.MAX_SAFE_INTEGER })) {
      for (const event of page.flatMap(eventsIn)) {
        const isLetter = event.kind === 'dead-lettered' && brokerStream === names.deadLetters;
        const seq = isLetter ? event.letter : 'seq' in event && event.stream === stream ? event.seq : undefined;
        if (seq && isWithin(seq) && 'ticket' in event && !tickets.has(seq)) tickets.set(seq, event.ticket);
      }
    }
  }
  return new Unclaimed(tail.seq, tickets, ackedAt);
}

/** What the last lead wrote after `checkpoint`, in these tier streams and the dead-letter stream. */
export async function surveyAll(
  broker: Broker,
  streams: string[],
  checkpoint: Checkpoint | undefined,
  onSighting: (event: RecordEvent) => unknown,
): Promise<Map<string, Unclaimed>> {
  const unclaimed = new Map<string, Unclaimed>();
  for (const stream of [...streams.map((name) => broker.names.tierStream(name)), broker.names.deadLetters]) {
    const info = await streamInfo(broker, stream);
    if (!info) continue;
    const known = checkpoint?.tails?.[stream];
    const tail = known?.created === info.created ? known : { created: info.created, seq: 0, since: 0 };
    if (info.state.last_seq > tail.seq)
      unclaimed.set(stream, await survey(broker, stream, tail, info.state.last_seq, onSighting));
  }
  return unclaimed;
}
