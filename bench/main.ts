import { cpus } from 'node:os';
import { findNatsServer } from '../src/embedded/find-server.ts';
import { SHIPPED_ROUTES } from '../test/support/farm.ts';
import { working } from './bullmq.ts';
import { compareDrains, drain, type Load } from './drain.ts';
import { overHttp } from './http.ts';
import { jobOf } from './jobs.ts';
import { latency } from './latency.ts';
import { brokerAlone } from './limit.ts';
import { ROUNDS } from './measure.ts';
import { deepFarm, idle, startUp } from './operations.ts';
import { idlePools } from './pool.ts';
import { submitting } from './rabbitmq.ts';
import { rules } from './rules.ts';
import { fairTurns, selections } from './selections.ts';
import { baseline, ours } from './sides.ts';

const SHAPES: Record<string, Load> = {
  '100 bytes': { jobs: 200_000, job: (index) => jobOf(index, 100) },
  '10 KB': { jobs: 40_000, job: (index) => jobOf(index, 10_000) },
  // With the broker's default buffers, the baseline is cut off as a slow consumer.
  '500 KB': {
    jobs: 1000,
    config: 'max_pending: 1GB\njetstream { max_buffered_size: 1GB }',
    job: (index) => jobOf(index, 500_000),
  },
  'half dead letters': { jobs: 200_000, job: (index) => jobOf(index, 500, 2) },
  'three replicas': { jobs: 100_000, cluster: true, routes: `${SHIPPED_ROUTES}stream_replicas: 3\n` },
  'sync_interval: always': { jobs: 30_000, config: 'jetstream { sync_interval: always }' },
};

const BENCHMARKS: Record<string, () => Promise<void>> = {
  drain() {
    const load = { jobs: 300_000 };
    return compareDrains('Draining 300,000 jobs of 500 bytes', {
      'render-router': () => drain(ours, load),
      'Go baseline, pool': () => drain(baseline('pool'), load),
      'Go baseline, async': () => drain(baseline('async'), load),
      'the broker copying by subject': () => brokerAlone(load.jobs),
    });
  },
  async shapes() {
    for (const [name, load] of Object.entries(SHAPES)) {
      const sides = {
        'render-router': () => drain(ours, load),
        'Go baseline, pool': () => drain(baseline('pool'), load),
      };
      await compareDrains(`Draining ${load.jobs} jobs: ${name}`, sides);
    }
  },
  backlog: () =>
    compareDrains('A backlog ten times as large', {
      '3,000,000 jobs': () => drain(ours, { jobs: 3_000_000 }),
      '300,000 jobs': () => drain(ours, { jobs: 300_000 }),
    }),
  latency,
  rules,
  submit: submitting,
  work: working,
  http: overHttp,
  pool: idlePools,
  deep: deepFarm,
  selections,
  fair: fairTurns,
  start: startUp,
  idle,
};

const asked = process.argv.slice(2);
const names = asked[0] === 'all' ? Object.keys(BENCHMARKS) : asked.length > 0 ? asked : ['drain'];
if (names.some((name) => !BENCHMARKS[name])) throw new Error(`Choose from: all, ${Object.keys(BENCHMARKS).join(', ')}`);
// Loading extra certificates would pad every start of Node alike, and flatter the ratios.
delete process.env.NODE_EXTRA_CA_CERTS;
process.env.NATS_SERVER_BIN = await findNatsServer(console.error);
console.log(`Node ${process.version} on ${cpus().length} × ${cpus()[0].model}; medians of ${ROUNDS} rounds.`);
for (const name of names) await BENCHMARKS[name]();
