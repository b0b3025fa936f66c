import type { Operator } from '../src/index.ts';
import type { TestFarm } from '../test/support/farm.ts';
import { pool, workRate } from './bullmq.ts';
import { jobOf } from './jobs.ts';
import { library, printRates } from './library.ts';
import { inTurn, medianSeconds, memoryMb, ROUNDS, secondsFor, succeeds, whole } from './measure.ts';
import { fill, withFarm } from './sides.ts';

const SHOT = 10_000;
const millis = (seconds: number) => `${(seconds * 1000).toFixed(seconds < 0.1 ? 1 : 0)} ms`;

/** Its shots are interleaved, so that none lies together in its stream. */
const frameOf = (jobs: number) => (index: number) => jobOf(index).replace('{', `{"shot":"sh${index % (jobs / SHOT)}",`);

async function timeReads(farm: TestFarm, operator: Operator, http: string, jobs: number) {
  const { id } = JSON.parse(jobOf(jobs / 2));
  const page = (selection: object) => Array.fromAsync(operator.jobs(selection, { limit: 50 }));
  const get = async (path: string) => {
    const response = await fetch(`${http}/api/${path}`);
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  };
  const reads: Record<string, () => Promise<unknown>> = {
    'why, library': () => operator.why(id),
    'why, HTTP': () => get(`jobs/${id}`),
    'why, command': () => succeeds(farm.cli(['why', id])),
    'a page, library': () => page({}),
    'a page, HTTP': () => get('jobs?limit=50'),
    'a page, command': () => succeeds(farm.cli(['jobs', '--limit', '50'])),
    'a page of one shot': () => page({ where: "shot = 'sh0'" }),
    'a page of the oldest frames, by a range': () => page({ where: 'frame < 100' }),
    'one shot, grouped': () => operator.groups({ where: "shot = 'sh0'" }, 'state'),
    'all, grouped by shot': () => operator.groups({}, 'shot'),
  };
  for (const [name, read] of Object.entries(reads)) {
    const first = await secondsFor(read);
    console.log(
      `  ${name}: ${millis(await medianSeconds(first < 0.1 ? 21 : first < 2 ? ROUNDS : 1, read))}; the first time ${millis(first)}`,
    );
  }
}

async function timeControls(operator: Operator) {
  const shot = { where: "shot = 'sh0'" };
  const controls = {
    hold: () => operator.hold(shot),
    release: () => operator.release(shot),
    priority: () => operator.priority('high', shot),
    cancel: () => operator.cancel(shot),
    retry: () => operator.retry(shot),
  };
  for (const [name, control] of Object.entries(controls)) {
    let changed = 0;
    const seconds = await secondsFor(async () => ({ changed } = await control()));
    if (changed !== SHOT) throw new Error(`${name} changed ${changed} jobs`);
    console.log(`  ${name} of a shot of ${whole(SHOT)}, once: ${millis(seconds)}`);
  }
}

export async function selections() {
  for (const jobs of process.env.BENCH_RECORDS?.split(',').map(Number) ?? [10_000, 100_000, 1_000_000]) {
    console.log(`\nWith ${whole(jobs)} open jobs`);
    await withFarm({}, async (farm) => {
      const first = await farm.startRouter();
      await fill(farm, jobs, frameOf(jobs));
      await farm.routed(600_000);
      await first.stop('SIGTERM');

      const router = await farm.startRouter('--cache-dir', farm.path('empty'));
      await using operator = await library.createOperator({ server: farm.url });
      const routing = await secondsFor(() => farm.publish({ tier: 'cpu' }).then(() => farm.routed()));
      const indexing = await secondsFor(() => operator.why('none'));
      console.log(
        `  a new lead with no index routes after ${millis(routing)}, and answers after ${millis(routing + indexing)}`,
      );
      await timeReads(farm, operator, await router.http(), jobs);
      await timeControls(operator);
      console.log(`  the router's peak: ${whole(memoryMb(router))} MB`);
    });
  }
}

export async function fairTurns() {
  const jobs = 15_000;
  const rate = (settings: string, workers: number) => () =>
    withFarm(
      {
        routes: `tiers: [cpu]\nfields: { user: { type: string } }\nstreams: { pool: { ${settings} } }\nroutes: [{ name: all, to: pool }]`,
      },
      async (farm) => {
        await farm.startRouter();
        await fill(farm, jobs, (frame) => JSON.stringify({ tier: 'cpu', frame, user: `artist-${frame % 1000}` }));
        await farm.routed();
        return workRate(jobs, (handle) =>
          pool(workers, () =>
            library.createWorker({
              server: farm.url,
              stream: 'pool',
              concurrency: 32 / workers,
              handler: async (job) => handle(job.json<any>().frame),
            }),
          ),
        );
      },
    );
  for (const workers of [4, 1]) {
    console.log(`\nWorking ${whole(jobs)} no-op jobs of 1,000 artists, in 32 slots on ${workers} worker(s)`);
    printRates(await inTurn({ 'a fair stream': rate('fair_by: user', workers), 'a plain stream': rate('', workers) }));
  }
}
