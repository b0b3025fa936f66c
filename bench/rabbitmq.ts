import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type ChannelModel, connect } from 'amqplib';
import { TIER_STREAMS } from '../test/support/farm.ts';
import { freePort, Process, until } from '../test/support/process.ts';
import { checkArrivedOnce } from './drain.ts';
import { jobOf } from './jobs.ts';
import { printRates, submitRates, WARM_UP_JOBS } from './library.ts';
import { inTurn, secondsFor } from './measure.ts';
import { condaPrograms } from './peers.ts';
import { withFarm } from './sides.ts';

const JOBS = 150_000;
const IN_FLIGHT = 2048;
const TIERS = ['cpu', 'gpu', 'gpu-xl'];

function throughRouter(jobs: string[]) {
  return withFarm({}, async (farm) => {
    const { routed } = await submitRates(farm, jobs);
    await checkArrivedOnce(farm, TIER_STREAMS, JOBS);
    return routed;
  });
}

/** Persistent messages with publisher confirms, through a headers exchange into durable queues. */
async function throughExchange(connection: ChannelModel, type: string, jobs: string[]) {
  const channel = await connection.createConfirmChannel();
  await channel.assertExchange('jobs', 'headers');
  for (const tier of TIERS) {
    await channel.assertQueue(tier, { arguments: { 'x-queue-type': type } });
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

export async function submitting() {
  console.log('\nConfirmed submit through to stored in a tier stream, 150,000 jobs of 500 bytes');
  const [programs, home] = [condaPrograms('rabbitmq-server'), mkdtempSync(join(tmpdir(), 'rabbitmq-'))];
  const [port, epmdPort, distributionPort] = [await freePort(), await freePort(), await freePort()];
  writeFileSync(
    join(home, 'rabbitmq.conf'),
    `listeners.tcp.1 = 127.0.0.1:${port}\ndistribution.listener.interface = 127.0.0.1\n`,
  );
  const env = {
    PATH: `${programs}:${process.env.PATH}`,
    HOME: home,
    ERL_EPMD_ADDRESS: '127.0.0.1',
    ERL_EPMD_PORT: String(epmdPort),
    RABBITMQ_DIST_PORT: String(distributionPort),
    RABBITMQ_NODENAME: 'bench@localhost',
    RABBITMQ_CONFIG_FILE: join(home, 'rabbitmq.conf'),
    RABBITMQ_MNESIA_BASE: join(home, 'data'),
    RABBITMQ_LOG_BASE: join(home, 'log'),
    RABBITMQ_ENABLED_PLUGINS_FILE: join(home, 'plugins'),
  };
  const [epmd, server] = ['epmd', 'rabbitmq-server'].map((name) => new Process(join(programs, name), [], { env }));
  try {
    const connection = await until('RabbitMQ', () => connect(`amqp://127.0.0.1:${port}`), 120_000);
    const jobs = Array.from({ length: JOBS }, (_, index) => jobOf(index));
    for (const type of ['classic', 'quorum']) await throughExchange(connection, type, jobs.slice(0, WARM_UP_JOBS));
    printRates(
      await inTurn({
        'render-router': () => throughRouter(jobs),
        'RabbitMQ, classic queues': () => throughExchange(connection, 'classic', jobs),
        'RabbitMQ, quorum queues': () => throughExchange(connection, 'quorum', jobs),
      }),
    );
    await connection.close();
  } finally {
    await server.stop('SIGTERM');
    await epmd.stop();
    rmSync(home, { recursive: true, force: true, maxRetries: 5 });
  }
}
