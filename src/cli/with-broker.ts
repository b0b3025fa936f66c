import { once } from 'node:events';
import { type Broker, connectBroker } from '../farm/broker.ts';
import { explained } from '../nats/errors.ts';
import { readLayout } from '../farm/layout.ts';
import type { BrokerOptions } from '../nats/options.ts';
import type { Role } from '../job/names.ts';

/** Runs a command on a connection. A refused permission ends it at once, where it would otherwise time out. */
export async function withBroker(
  options: BrokerOptions,
  role: Role,
  task: (broker: Broker) => Promise<void>,
): Promise<void> {
  await using broker = await connectBroker(options, role);
  const refusal = once(broker, 'refused').then(([error]) => Promise.reject(explained(error)));
  try {
    await Promise.race([readLayout(broker).then(() => task(broker)), refusal]);
  } catch (error) {
    throw explained(error);
  }
}
