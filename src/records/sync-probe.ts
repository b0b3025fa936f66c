import { Broker } from '../farm/broker.ts';
import { directPage } from '../nats/stored.ts';

const PROBES = 9;
/** Storing a message takes a few microseconds, and the quickest sync some tens. */
const SYNC_NANOS = 25_000;

/** Whether the broker syncs for each message. It tells no client, but the times that it stamps on a row of them do. */
export async function syncsEachMessage(broker: Broker): Promise<boolean> {
  const { events } = broker.names;
  const stored = await Promise.all(
    Array.from({ length: PROBES }, () =>
      broker.js.publish(broker.names.record('farm'), '{"events":[]}', { timeout: 2000 }),
    ),
  );
  const times = (await directPage(broker, events, stored[0]?.seq ?? 0, '>', PROBES)).map(({ time }) => BigInt(time));
  return times.slice(1).every((time, index) => time - (times[index] ?? 0n) > SYNC_NANOS);
}
