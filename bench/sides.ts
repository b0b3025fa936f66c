import { AckPolicy, nanos } from 'nats';
import { type FarmOptions, headersOf, TestFarm } from '../test/support/farm.ts';
import { Process, until } from '../test/support/process.ts';
import { goRouter } from './peers.ts';

/** A fresh broker with the farm's streams, and no router running. */
export async function withFarm<Result>(options: FarmOptions, task: (farm: TestFarm) => Promise<Result>) {
  const farm = new TestFarm();
  try {
    await farm.open(options);
    await (await farm.startRouter()).stop('SIGTERM');
    // On a cluster, a new stream's subject takes a moment to reach every server. This publish is always refused.
    const probe = { headers: headersOf({ 'Nats-Expected-Stream': 'none' }) };
    await until('the incoming stream', () => farm.nc.request('render.incoming', '', probe));
    return await task(farm);
  } finally {
    await farm.close();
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
