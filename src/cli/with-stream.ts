import type { Broker } from '../broker/connect.ts';
import type { BrokerOptions } from '../broker/options.ts';
import { settingsOf } from '../broker/pool.ts';
import { Revisions } from '../broker/revisions.ts';
import { withBroker } from './with-broker.ts';

/** Runs an operator's command on a stream, or fails with the streams that the farm has. */
export function withStream(
  options: BrokerOptions,
  stream: string,
  task: (broker: Broker) => Promise<void>,
): Promise<void> {
  return withBroker(options, 'operator', async (broker) => {
    settingsOf(await new Revisions(broker).active(), stream);
    await task(broker);
  });
}
