import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { DEAD } from '../support/farm.ts';
import { type Process, until } from '../support/process.ts';
import { KEPT, WORKED } from './jobs.ts';
import { type Rig, ROOMY } from './rig.ts';

export interface Dice {
  /** A whole number below `limit`. */
  below: (limit: number) => number;
  outageSeconds: number;
}

/** Begins a fault. Recovery is timed from its return; what it returns ends any part that is still in force. */
type Fault = (rig: Rig, dice: Dice) => Promise<void | (() => unknown)>;

function frozen(process: Process) {
  process.signal('SIGSTOP');
  return () => process.signal('SIGCONT');
}

function setStorage({ farm }: Rig, limit: string) {
  for (const server of farm.servers) {
    writeFileSync(join(server.directory, 'nats.conf'), server.config.replace(ROOMY, limit));
    server.process.signal('SIGHUP');
  }
}

async function restartAll({ farm }: Rig, seconds: number) {
  await Promise.all(farm.servers.map(({ process }) => process.stop('SIGKILL')));
  await sleep(seconds * 1000);
  await Promise.all(farm.servers.map((server) => server.start()));
}

const recent = ({ sent }: Rig, below: Dice['below']) => [
  '--where',
  `number > ${sent - 3000} AND user = 'u${below(7)}'`,
];

const STREAMS = ['render-incoming', 'KV_render-state', 'KV_render-runs', DEAD, ...KEPT, ...WORKED];

/** Each with how often it comes in a round. */
const FAULTS: Record<string, [times: number, Fault]> = {
  'kill -9 of a router': [
    4,
    async (rig) => {
      // Router 0 is never killed, so that its memory can be followed through the whole campaign.
      const index = (await rig.leadIndex()) || 1;
      await rig.routers[index].stop();
      return async () => (rig.routers[index] = await rig.farm.startRouter());
    },
  ],
  'SIGSTOP of the lead router': [2, async (rig) => frozen(rig.routers[await rig.leadIndex()])],
  'kill -9 of a worker': [
    3,
    async (rig, { below }) => {
      const index = below(rig.workers.length);
      await rig.workers[index].stop();
      return () => (rig.workers[index] = rig.spawnWorker(index));
    },
  ],
  'SIGSTOP of a worker': [
    1,
    async (rig, { below }) => {
      const thaw = frozen(rig.workers[below(rig.workers.length)]);
      return () => sleep(below(7000)).then(thaw);
    },
  ],
  'kill -9 of a broker': [
    1,
    async (rig) => {
      const server = rig.farm.servers[await rig.busiestBroker()];
      await server.process.stop();
      return () => server.start();
    },
  ],
  'SIGSTOP of a broker': [1, async (rig) => frozen(rig.farm.servers[await rig.busiestBroker()].process)],
  'leader change': [
    4,
    async ({ farm }, { below }) => {
      const subjects = [
        ...STREAMS.map((stream) => `STREAM.LEADER.STEPDOWN.${stream}`),
        ...WORKED.map((stream) => `CONSUMER.LEADER.STEPDOWN.${stream}.normal`),
      ];
      const subject = `$JS.API.${subjects[below(subjects.length)]}`;
      await until('a step-down', async () => (await farm.nc.request(subject)).json<any>().success, 60_000);
    },
  ],
  'rolling restart': [
    0.5,
    async ({ farm }) => {
      for (const server of farm.servers) {
        await server.restart('SIGTERM');
        await sleep(1000);
      }
    },
  ],
  'kill -9 of all brokers': [0.5, (rig) => restartAll(rig, 0)],
  partition: [
    1,
    async (rig) => {
      rig.network.isolate(await rig.busiestBroker());
      return () => rig.network.heal();
    },
  ],
  'long outage of all brokers': [0, (rig, { outageSeconds }) => restartAll(rig, outageSeconds)],
  'storage full': [
    1,
    async (rig) => {
      setStorage(rig, 'max_file: 1KB');
      const isRefused = () =>
        rig.farm.publish('', undefined, 'render.jobs.probes.low').then(
          () => false,
          ({ message }) => /resource/.test(message),
        );
      await until('a refusal', isRefused, 60_000);
      await sleep(1000);
      setStorage(rig, ROOMY);
    },
  ],
  // The probe must get through while the stream still refuses: that is G5.
  'one stream refuses writes': [
    2,
    async ({ farm, side }) => {
      const limit = (max_msg_size: number) =>
        until('the limit', () => farm.jsm.streams.update(KEPT[side], { max_msg_size }), 60_000);
      await limit(1);
      await sleep(1000);
      return () => limit(-1);
    },
  ],
  'deleted consumers': [
    2,
    async ({ farm }, { below }) => {
      const stream = ['render-incoming', ...WORKED][below(3)];
      const consumers = await until('the consumers', () => farm.jsm.consumers.list(stream).next(), 60_000);
      for (const { name } of consumers) await farm.jsm.consumers.delete(stream, name).catch(() => {});
    },
  ],
  'good edit': [
    4,
    async (rig) => {
      rig.side = 1 - rig.side;
      rig.farm.writeRoutes(rig.routes(rig.side));
      // The next fault lands while the edit comes into force.
      await sleep(500);
    },
  ],
  // These go on beside the faults that follow.
  reroute: [2, async (rig) => rig.control('reroute', KEPT[1 - rig.side])],
  cancel: [
    2,
    async (rig, { below }) =>
      rig.control('cancel', ...Array.from({ length: 200 }, () => `job-${Math.max(0, rig.sent + 50 - below(3000))}`)),
  ],
  hold: [2, async (rig, { below }) => rig.control('hold', ...recent(rig, below))],
  release: [1, async (rig) => rig.control('release', '--state', 'held')],
  priority: [2, async (rig, { below }) => rig.control('priority', ['high', 'low'][below(2)], ...recent(rig, below))],
  retry: [1, async (rig) => rig.control('retry', '--reason', 'failed')],
  replay: [1, async (rig) => rig.control('dlq', 'replay', '--reason', 'failed')],
  'bad edit': [
    1,
    async (rig) => {
      rig.farm.writeRoutes(rig.routes(1 - rig.side).replace('to: probes', 'to: nowhere'));
      await until('a refusal', () => rig.routers[0].metric('reload_failed'));
      return () => rig.farm.writeRoutes(rig.routes(rig.side));
    },
  ],
};

const OF_A_CLUSTER = ['kill -9 of a broker', 'SIGSTOP of a broker', 'leader change', 'rolling restart', 'partition'];

const OF_ONE_SERVER: typeof FAULTS = {
  'a store cut short': [1, ({ farm, side }, { below }) => farm.cutShort(KEPT[side], 0.5 + below(50) / 100)],
  // The runbook's step is to free the disk and restart the broker.
  'a full disk': [
    1,
    async ({ farm, disk }) => {
      disk!.fill();
      await sleep(2000);
      disk!.free();
      await farm.restartBroker();
    },
  ],
};

export function faultsFor({ isSingle, disk }: Rig) {
  if (!isSingle) return FAULTS;
  const isLeftOut = (name: string) => OF_A_CLUSTER.includes(name) || (name === 'a full disk' && !disk);
  return Object.fromEntries(Object.entries({ ...FAULTS, ...OF_ONE_SERVER }).filter(([name]) => !isLeftOut(name)));
}
