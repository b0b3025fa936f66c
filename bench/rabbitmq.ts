import { randomUUID } from 'node:crypto';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type ChannelModel, connect } from 'amqplib';
import { TIER_STREAMS } from '../test/support/farm.ts';
import { freePort, Process, run, until } from '../test/support/process.ts';
import { checkArrivedOnce } from './drain.ts';
import { jobOf } from './jobs.ts';
import { printRates, submitRates, WARM_UP_JOBS } from './library.ts';
import { inTurn, secondsFor } from './measure.ts';
import { condaPrograms } from './peers.ts';
import { REPLICATED, withFarm } from './sides.ts';

const JOBS = 90_000;
const IN_FLIGHT = 2048;
const TIERS = ['cpu', 'gpu', 'gpu-xl'];

function throughRouter(jobs: string[], nodes: number) {
  return withFarm(nodes > 1 ? REPLICATED : {}, async (farm) => {
    const { routed } = await submitRates(farm, jobs);
    await checkArrivedOnce(farm, TIER_STREAMS, JOBS);
    return routed;
  });
}

/** Persistent messages with publisher confirms, through a headers exchange into quorum queues. */
async function throughExchange(connection: ChannelModel, jobs: string[]) {
  const channel = await connection.createConfirmChannel();
  await channel.assertExchange('jobs', 'headers');
  for (const tier of TIERS) {
    await channel.assertQueue(tier, { arguments: { 'x-queue-type': 'quorum' } });
    await channel.bindQueue(tier, 'jobs', '', { 'x-match': 'all', tier });
  }
  let [sent, confirmed] = [0, 0];
  const seconds = await secondsFor(
    () =>
      new Promise<void>((done, fail) => {
        const send = () =>
          channel.publish(
            'jobs',
            '',
            Buffer.from(jobs[sent]),
            { persistent: true, headers: { tier: TIERS[sent++ % 3] } },
            (error) => {
              if (error) fail(error);
              else if (++confirmed === jobs.length) done();
              else if (sent < jobs.length) send();
            },
          );
        for (let opened = 0; opened < IN_FLIGHT; opened++) send();
      }),
  );
  for (const tier of TIERS) {
    await until(
      `${tier} to hold its jobs`,
      async () => (await channel.checkQueue(tier)).messageCount === jobs.length / 3,
    );
    await channel.deleteQueue(tier);
  }
  await channel.close();
  return jobs.length / seconds;
}

async function startNode(home: string, epmd: Record<string, string>, index: number, nodes: number) {
  const [folder, port] = [join(home, String(index)), await freePort()];
  const peers = Array.from(
    { length: nodes },
    (_, peer) => `cluster_formation.classic_config.nodes.${peer + 1} = bench${peer}@localhost`,
  );
  mkdirSync(folder);
  writeFileSync(
    join(folder, 'rabbitmq.conf'),
    [`listeners.tcp.1 = 127.0.0.1:${port}`, 'distribution.listener.interface = 127.0.0.1', ...peers, ''].join('\n'),
  );
  const env = {
    ...epmd,
    RABBITMQ_DIST_PORT: String(await freePort()),
    RABBITMQ_NODENAME: `bench${index}@localhost`,
    RABBITMQ_CONFIG_FILE: join(folder, 'rabbitmq.conf'),
    RABBITMQ_MNESIA_BASE: join(folder, 'data'),
    RABBITMQ_LOG_BASE: join(folder, 'log'),
    RABBITMQ_ENABLED_PLUGINS_FILE: join(folder, 'plugins'),
  };
  return { url: `amqp://127.0.0.1:${port}`, server: new Process('rabbitmq-server', [], { env }) };
}

export async function submitting(nodes: number) {
  console.log(`\nConfirmed submit through to stored in a tier stream, ${JOBS} jobs of 500 bytes, on ${nodes} node(s)`);
  const home = mkdtempSync(join(tmpdir(), 'rabbitmq-'));
  const env = {
    PATH: `${condaPrograms('rabbitmq-server')}:${process.env.PATH}`,
    HOME: home,
    ERL_EPMD_ADDRESS: '127.0.0.1',
    ERL_EPMD_PORT: String(await freePort()),
  };
  writeFileSync(join(home, '.erlang.cookie'), randomUUID(), { mode: 0o400 });
  const epmd = new Process('epmd', [], { env });
  const started = await Promise.all(Array.from({ length: nodes }, (_, index) => startNode(home, env, index, nodes)));
  try {
    const connections = await Promise.all(started.map(({ url }) => until('RabbitMQ', () => connect(url), 180_000)));
    const { output } = await run(
      'rabbitmqctl',
      ['-n', 'bench0@localhost', 'await_online_nodes', String(nodes), '-t', '30'],
      { env },
    );
    if (/error/i.test(output)) throw new Error(output);
    const jobs = Array.from({ length: JOBS }, (_, index) => jobOf(index));
    await throughExchange(connections[0], jobs.slice(0, WARM_UP_JOBS));
    printRates(
      await inTurn({
        'render-router': () => throughRouter(jobs, nodes),
        'RabbitMQ, quorum queues': () => throughExchange(connections[0], jobs),
      }),
    );
    await Promise.all(connections.map((connection) => connection.close()));
  } finally {
    await Promise.all(started.map(({ server }) => server.stop('SIGTERM')));
    await epmd.stop();
    rmSync(home, { recursive: true, force: true, maxRetries: 5 });
  }
}
