import { acceptedMillisOf, ticketOf } from '../job/message.ts';
import { Bucket } from './bucket.ts';
import type { Broker } from './connect.ts';
import type { Pinned } from './pool.ts';
import { getMessage } from './stored.ts';

/**
 * A stream's jobs lie in the order of their acceptance, except that a move puts old ones behind newer ones. This
 * record has the sequences at which the latest moves began, so that their age is seen without reading the queue.
 */
interface MovedIn {
  starts: number[];
}

const STARTS_KEPT = 12;

const keyOf = (brokerStream: string): string => `moved.${brokerStream}`;

export async function noteMovedIn(broker: Broker, brokerStream: string, seq: number): Promise<void> {
  const state = new Bucket(broker, broker.names.stateBucket);
  for (;;) {
    const { value, revision } = await state.get<MovedIn>(keyOf(brokerStream), 'starts');
    const starts = [...(value?.starts ?? []), seq].slice(-STARTS_KEPT);
    if (await state.put(keyOf(brokerStream), { starts }, { expect: revision })) return;
  }
}

/** Where moves began among the jobs that a consumer has not handed out. */
export async function movedInStarts(broker: Broker, consumer: Pinned): Promise<number[]> {
  if (consumer.num_pending < 2) return [];
  const { value } = await new Bucket(broker, broker.names.stateBucket).get<MovedIn>(
    keyOf(consumer.stream_name),
    'starts',
  );
  return (value?.starts ?? []).filter((seq) => seq > consumer.delivered.stream_seq + 1);
}

/** When the oldest job was accepted that a consumer has not handed out, or that lies from `from` on. */
export async function oldestAccepted(
  broker: Broker,
  consumer: Pinned,
  from = consumer.delivered.stream_seq + 1,
): Promise<number> {
  let oldest = Infinity;
  for (const seq of [from, ...(await movedInStarts(broker, consumer))]) {
    const job = await getMessage(broker, consumer.stream_name, { seq, next_by_subj: consumer.config.filter_subject });
    if (job) oldest = Math.min(oldest, acceptedMillisOf(ticketOf(job)));
  }
  return oldest;
}
