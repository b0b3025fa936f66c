import { type Broker, connectBroker } from '../farm/broker.ts';
import { readLayout } from '../farm/layout.ts';
import type { BrokerOptions } from '../nats/options.ts';
import type { Role } from '../job/names.ts';
import { asUser } from '../operations/as-user.ts';

export async function withBroker(
  options: BrokerOptions,
  role: Role,
  task: (broker: Broker) => Promise<void>,
): Promise<void> {
  await using broker = await connectBroker(options, role);
  await asUser(broker, () => readLayout(broker).then(() => task(broker)));
}
