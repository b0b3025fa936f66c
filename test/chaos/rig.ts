import { resolve } from 'node:path';
import { connect } from 'nats';
import { mountDisk } from '../support/disk.ts';
import { type RouterProcess, SYNCED, TestFarm } from '../support/farm.ts';
import { NatsServer } from '../support/nats-server.ts';
import { freePort, Process, until } from '../support/process.ts';
import { routesOf, WORKED } from './jobs.ts';
import { Network } from './network.ts';

export const ROOMY = 'max_file: 50GB';

const ACCOUNTS = `accounts { FARM { jetstream { ${ROOMY} }, users: [{ user: farm, password: farm }] } }\nno_auth_user: farm`;

/** Three brokers or one, three routers and two workers for each of two pools. */
export class Rig {
  readonly farm = new TestFarm();
  readonly network = new Network();
  readonly workLog = this.farm.path('work.log');
  routers: RouterProcess[] = [];
  workers: Process[] = [];
  side = 0;
  /** How many jobs have been handed to a submitter. */
  sent = 0;
  /** What `cancel` was asked to stop, and what it said of each job that it did stop. */
  readonly cancels = new Map<string, string | undefined>();
  readonly controls: Promise<unknown>[] = [];
  private probes = 0;

  readonly isSingle: boolean;
  /** A single server's own, where one can be mounted. */
  readonly disk: ReturnType<typeof mountDisk>;

  constructor(isSingle: boolean) {
    this.isSingle = isSingle;
    this.disk = isSingle ? mountDisk(this.farm.path('n0'), '2g', true) : undefined;
  }

  routes(side = this.side) {
    return routesOf(side, this.isSingle ? 1 : 3);
  }

  private async startCluster() {
    const { farm, network } = this;
    const ports = [await freePort(), await freePort(), await freePort()];
    for (const [node, port] of ports.entries()) {
      const links = await Promise.all(
        [1, 2].map((step) => network.link(node, (node + step) % 3, ports[(node + step) % 3])),
      );
      // Brokers tell each other a dead address, so that they meet only through the proxies.
      const cluster = `name: farm, listen: "127.0.0.1:${port}", advertise: "127.0.0.1:${node + 1}", routes: [${links.map((link) => `"nats://127.0.0.1:${link}"`).join()}]`;
      farm.servers.push(
        await new NatsServer(
          farm.path(`n${node}`),
          `${SYNCED}\nserver_name: n${node}\ncluster { ${cluster} }\n${ACCOUNTS}\n`,
        ).start(),
      );
    }
  }

  async start() {
    const { farm } = this;
    if (this.isSingle)
      farm.servers.push(
        await new NatsServer(
          farm.path('n0'),
          `${SYNCED.replace('{', '{ max_file_store: 100GB,')}\n${ACCOUNTS}\n`,
        ).start(),
      );
    else await this.startCluster();
    await this.connect();
    farm.writeRoutes(this.routes());
    for (let index = 0; index < 3; index++) this.routers.push(await farm.startRouter());
    this.workers = [0, 1, 2, 3].map((index) => this.spawnWorker(index));
    await Promise.all(this.workers.map((worker) => worker.printed(/working/)));
  }

  /** Gives the rig a new client. After many forced reconnects, the old one can hang on a parse error. */
  async connect() {
    const { farm } = this;
    await farm.nc?.close();
    farm.nc = await connect({
      servers: farm.url.split(','),
      maxReconnectAttempts: -1,
      reconnectTimeWait: 100,
      pingInterval: 1000,
      timeout: 1000,
    });
    farm.jsm = await farm.nc.jetstreamManager({ checkAPI: false, timeout: 2000 });
  }

  spawnWorker(index: number) {
    const args = [resolve('test/chaos/worker.js'), WORKED[index % 2], this.workLog];
    return this.farm.own(new Process(process.execPath, args, { env: { NATS_URL: this.farm.url } }));
  }

  /** Starts a command, which may fail under a fault. */
  control(...args: string[]) {
    // Reroutes of a whole backlog would queue up for longer than the campaign lasts.
    if (args[0] === 'reroute') args.push('--where', `number BETWEEN ${this.sent - 5000} AND ${this.sent}`);
    if (args[0] === 'cancel') for (const id of args.slice(1)) this.cancels.getOrInsert(id, undefined);
    const note = ({ json }: any) => {
      if (args[0] === 'cancel')
        for (const { id, cancelled } of json.jobs) if (cancelled[0]) this.cancels.set(id, cancelled[0]);
    };
    this.controls.push(
      this.farm
        .cli([...args, '--json'])
        .then(note)
        .catch(() => {}),
    );
  }

  async leadIndex() {
    const leads = await Promise.all(this.routers.map((router) => router.metric('lead').catch(() => 0)));
    return Math.max(0, leads.indexOf(1));
  }

  /** The broker that leads the incoming stream: the one whose loss hurts most. */
  async busiestBroker() {
    if (this.isSingle) return 0;
    const leader = await until(
      'a leader',
      async () => (await this.farm.jsm.streams.info('render-incoming')).cluster?.leader,
      60_000,
    );
    return Number(leader.slice(1));
  }

  /** Seconds until a new job has been accepted and stored in its stream. */
  async probe(timeoutMs = 180_000) {
    const start = performance.now();
    const id = `probe-${++this.probes}`;
    const js = this.farm.nc.jetstream({ timeout: 500 });
    // This client may itself be on the broker that is cut off.
    const moving = setInterval(() => void this.farm.nc.reconnect().catch(() => {}), 3000).unref();
    await until(
      `${id} to be accepted`,
      () => js.publish('render.incoming', JSON.stringify({ id, tier: 'probe' }), { msgID: id }),
      timeoutMs,
    );
    const last = async () =>
      (
        await this.farm.nc.request('$JS.API.STREAM.MSG.GET.probes', '{"last_by_subj":"render.jobs.probes.normal"}', {
          timeout: 300,
        })
      ).json<any>();
    await until(`${id} to be routed`, async () => JSON.parse(atob((await last()).message.data)).id === id, timeoutMs);
    clearInterval(moving);
    return (performance.now() - start) / 1000;
  }

  async close() {
    this.disk?.unmount();
    await this.farm.close();
    this.network.close();
  }
}
