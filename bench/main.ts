import { cpus } from 'node:os';
import { findNatsServer } from '../src/embedded/find-server.ts';
import { working } from './bullmq.ts';
import { crowd } from './crowd.ts';
import { compareDrains, drain, type Load } from './drain.ts';
import { overHttp } from './http.ts';
import { jobOf } from './jobs.ts';
import { latency } from './latency.ts';
import { ROUNDS } from './measure.ts';
import { deepFarm, idle, startUp } from './operations.ts';
import { idlePools } from './pool.ts';
import { submitting } from './rabbitmq.ts';
import { rules } from './rules.ts';
import { fairTurns, selections } from './selections.ts';
import { baseline, ours, REPLICATED, UNSYNCED } from './sides.ts';

const sized = (bytes: number, jobs: number, deadEvery = 0) => ({
  jobs,
  job: (index: number) => jobOf(index, bytes, deadEvery),
});

const SHAPES: Record<string, Load> = {
  '100 bytes': sized(100, 100_000),
  '10 KB': sized(10_000, 20_000),
  // With the broker's default buffers, the baseline is cut off as a slow consumer.
  '500 KB': {
    ...sized(500_000, 1000),
    config: 'max_pending: 1GB\njetstream { max_buffered_size: 1GB, sync_interval: always }',
  },
  'half dead letters': sized(500, 100_000, 2),
};

const besideBaseline = (name: string, load: Load) =>
  compareDrains(`Draining ${load.jobs} jobs: ${name}`, {
    'render-router': () => drain(ours, load),
    'Go baseline, pool': () => drain(baseline('pool'), load),
  });

const BENCHMARKS: Record<string, () => Promise<void>> = {
  drain: () => besideBaseline('500 bytes', { jobs: 150_000 }),
  replicas: () => besideBaseline('500 bytes, three replicas', { jobs: 100_000, ...REPLICATED }),
  async shapes() {
    for (const [name, load] of Object.entries(SHAPES)) await besideBaseline(name, load);
  },
  async unsynced() {
    await besideBaseline('500 bytes, unsynced', { jobs: 300_000, ...UNSYNCED });
    await besideBaseline('10 KB, unsynced', { ...sized(10_000, 40_000), ...UNSYNCED });
  },
  backlog: () =>
    compareDrains('A backlog ten times as large', {
      '1,500,000 jobs': () => drain(ours, { jobs: 1_500_000 }),
      '150,000 jobs': () => drain(ours, { jobs: 150_000 }),
    }),
  latency,
  rules,
  submit: () => submitting(1),
  'submit-replicas': () => submitting(3),
  work: working,
  http: overHttp,
  pool: idlePools,
  crowd,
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
