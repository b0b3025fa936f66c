import { AckPolicy, nanos } from 'nats';
import { type FarmOptions, headersOf, SHIPPED_ROUTES, SYNCED, TestFarm } from '../test/support/farm.ts';
import { Process, until } from '../test/support/process.ts';
import { goRouter } from './peers.ts';

export const UNSYNCED = { config: '' };
export const REPLICATED = { cluster: true, routes: `${SHIPPED_ROUTES}stream_replicas: 3\n` };

/** A fresh broker, by default one that syncs, with the farm's streams and no router running. */
export async function withFarm<Result>(options: FarmOptions, task: (farm: TestFarm) => Promise<Result>) {
  const farm = new TestFarm();
  try {
    await farm.open({ config: SYNCED, ...options });
    await (await farm.startRouter()).stop('SIGTERM');
    // On a cluster, a new stream's subject takes a moment to reach every server. This publish is always refused.
    const probe = { headers: headersOf({ 'Nats-Expected-Stream': 'none' }) };
    await until('the incoming stream', () => farm.nc.request('render.incoming', '', probe));
    return await task(farm);
  } finally {
    await farm.close();
  }
}

/** Stores a backlog in the incoming stream: in atomic batches, since a broker that syncs would take minutes otherwise. */
export async function fill({ nc }: TestFarm, count: number, jobAt: (index: number) => string) {
  const size = Math.min(1000, Math.ceil(4e6 / jobAt(0).length));
  for (let first = 0; first < count; first += size) {
    const last = Math.min(first + size, count) - 1;
    const headersAt = (index: number) =>
      headersOf({
        'Nats-Batch-Id': `${first}`,
        'Nats-Batch-Sequence': `${index - first + 1}`,
        ...(index === last && { 'Nats-Batch-Commit': '1' }),
      });
    for (let index = first; index < last; index++)
      nc.publish('render.incoming', jobAt(index), { headers: headersAt(index) });
    const { error } = (
      await nc.request('render.incoming', jobAt(last), { headers: headersAt(last), timeout: 60_000 })
    ).json<any>();
    if (error) throw new Error(error.description);
  }
}

/** Starts routing, and returns the process that does it. */
export type Side = (farm: TestFarm) => Promise<Process>;

export const ours: Side = async (farm) => {
  const router = farm.spawnRouter();
  await router.printed(/This router leads/, 60_000);
  return router;
};

export const baseline =
  (mode: 'pool' | 'async'): Side =>
  async (farm) => {
    const consumer = {
      durable_name: 'go',
      ack_policy: AckPolicy.Explicit,
      max_ack_pending: -1,
      ack_wait: nanos(120_000),
    };
    await farm.jsm.consumers.add('render-incoming', consumer);
    const process = farm.own(new Process(await goRouter(), [mode, farm.url, 'render-incoming', 'go']));
    await process.printed(/ready/);
    process.child.stdin!.write('\n');
    return process;
  };
