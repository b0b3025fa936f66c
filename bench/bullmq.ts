import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Queue, Worker } from 'bullmq';
import { freePort, Process } from '../test/support/process.ts';
import { library, printRates, submitRates, WARM_UP_JOBS } from './library.ts';
import { inTurn, secondsFor } from './measure.ts';
import { condaPrograms } from './peers.ts';
import { withFarm } from './sides.ts';

const PRIORITIES = ['high', 'normal', 'low'];

const jobsOf = (count: number) =>
  Array.from({ length: count }, (_, frame) => ({ tier: 'cpu', frame, priority: PRIORITIES[frame % 3] }));

/** Times from the first job until the last is stored as done, and checks that each ran once. */
export async function workRate(
  count: number,
  start: (handle: (frame: number) => void) => Promise<{ close(): Promise<unknown> }>,
) {
  const runs = new Uint8Array(count);
  let [done, first] = [0, 0];
  let finish: () => void;
  const last = new Promise<void>((resolve) => (finish = resolve));
  const worker = await start((frame) => {
    first ||= performance.now();
    runs[frame]++;
    if (++done === count) finish();
  });
  await last;
  // Closing waits until every end is stored.
  await worker.close();
  const millis = performance.now() - first;
  if (runs.some((times) => times !== 1)) throw new Error('Not every job ran once');
  return (count / millis) * 1000;
}

/** Several workers as one. */
export async function pool(size: number, start: () => Promise<{ close(): Promise<unknown> }>) {
  const workers = await Promise.all(Array.from({ length: size }, start));
  return { close: () => Promise.all(workers.map((worker) => worker.close())) };
}

function ourQueue(count: number, concurrency: number, workers: number) {
  return withFarm({}, async (farm) => {
    const added = await submitRates(farm, jobsOf(count));
    const worked = await workRate(count, (handle) =>
      pool(workers, () =>
        library.createWorker({
          server: farm.url,
          stream: 'render-thumbnails',
          concurrency,
          handler: async (job) => handle(job.json<any>().frame),
        }),
      ),
    );
    return { ...added, worked };
  });
}

async function bullQueue(count: number, concurrency: number, workers: number) {
  const [dir, port] = [mkdtempSync(join(tmpdir(), 'redis-')), await freePort()];
  const args = [
    '--bind',
    '127.0.0.1',
    '--port',
    String(port),
    '--dir',
    dir,
    '--appendonly',
    'yes',
    '--appendfsync',
    'always',
    '--save',
    '',
  ];
  const redis = new Process(join(condaPrograms('redis-server'), 'redis-server'), args);
  try {
    await redis.printed(/Ready to accept/);
    const connection = { host: '127.0.0.1', port };
    const queue = new Queue('jobs', { connection });
    await queue.waitUntilReady();
    const jobs = jobsOf(count).map((data) => ({
      name: 'job',
      data,
      opts: { priority: 1 + (data.frame % 3), removeOnComplete: true },
    }));
    const add = async (end: number) => {
      for (let next = 0; next < end; next += 1000) await queue.addBulk(jobs.slice(next, next + 1000));
    };
    await add(Math.min(count, WARM_UP_JOBS));
    await queue.drain();
    const seconds = await secondsFor(() => add(count));
    await queue.close();
    const worked = await workRate(count, (handle) =>
      pool(
        workers,
        async () => new Worker('jobs', async ({ data }) => handle(data.frame), { connection, concurrency }),
      ),
    );
    return { confirmed: count / seconds, routed: count / seconds, worked };
  } finally {
    await redis.stop();
    rmSync(dir, { recursive: true, force: true });
  }
}

export async function working() {
  for (const [count, concurrency, workers] of [
    [50_000, 32, 1],
    [10_000, 32, 2],
    [3000, 1, 1],
  ]) {
    const runs = await inTurn({
      'render-router': () => ourQueue(count, concurrency, workers),
      BullMQ: () => bullQueue(count, concurrency, workers),
    });
    const rates = (key: 'confirmed' | 'routed' | 'worked') =>
      Object.fromEntries(Object.entries(runs).map(([name, rounds]) => [name, rounds.map((round) => round[key])]));
    if (count > WARM_UP_JOBS) {
      console.log(`\nAdding ${count} jobs in bulk, until all are confirmed`);
      printRates(rates('confirmed'));
      console.log('\nThe same, until a worker could take the last');
      printRates(rates('routed'));
    }
    console.log(
      `\nWorking ${count} no-op jobs of three priorities on ${workers} worker(s) at concurrency ${concurrency}`,
    );
    printRates(rates('worked'));
  }
}
