import type { Broker } from './broker.ts';

const KEY = 'drained';

interface Drained {
  hosts: string[];
}

/** In lower case, as host names are the same in any. */
export async function drainedHosts({ state }: Broker): Promise<string[]> {
  return (await state.get<Drained>(KEY, 'hosts')).value?.hosts ?? [];
}

export async function setDrained(broker: Broker, host: string, isDrained: boolean): Promise<void> {
  for (;;) {
    const { value, revision } = await broker.state.get<Drained>(KEY, 'hosts');
    const others = (value?.hosts ?? []).filter((other) => other !== host.toLowerCase());
    if (
      await broker.state.put(KEY, { hosts: isDrained ? [...others, host.toLowerCase()] : others }, { expect: revision })
    )
      break;
  }
  broker.tell(broker.names.rollCall('workers'), { host: host.toLowerCase() });
}
