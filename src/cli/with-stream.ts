import type { Broker } from '../farm/broker.ts';
import { settingsOf } from '../farm/pool.ts';
import type { BrokerOptions } from '../nats/options.ts';
import { withBroker } from './with-broker.ts';

/** Runs an operator's command on a stream, or fails with the streams that the farm has. */
export function withStream(
  options: BrokerOptions,
  stream: string,
  task: (broker: Broker) => Promise<void>,
): Promise<void> {
  return withBroker(options, 'operator', async (broker) => {
    settingsOf(await broker.revisions.active(), stream);
    await task(broker);
  });
}
