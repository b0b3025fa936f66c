import { writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { EXACTLY_ONCE, numbered, runningFarm, tally } from '../support/fixture.ts';
import { until } from '../support/process.ts';
import { libraryWorker, poolFarm, poolRoutes, shellWorker, UNTIL_GO, untilLines } from '../support/workers.ts';

test('a worker refuses a stream that it cannot serve', async () => {
  const { farm } = await runningFarm();
  const work = (...args: string[]) => farm.cli(['work', ...args, '--', 'true']);
  expect(await work('render-print')).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/vram_gb of at least 48 \(it has none\)/),
  });
  expect(await work('render-gpu-xl', '--has', 'vram_gb=48')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('at least 80'),
  });
  expect(await work('render-prnt')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('Did you mean "render-print"'),
  });
  expect((await work('render-print', '--has', 'vram_gb=48GB')).code).toBe(2);
});

test('a worker stops taking jobs when an edit requires more than it has', async () => {
  const { farm } = await poolFarm();
  const worker = await shellWorker(farm, 'true');
  farm.writeRoutes(poolRoutes('requires: { vram_gb: 8 }'));
  await worker.printed(/Taking no jobs/);
  await farm.publish({ id: 'big' });
  await expect.poll(async () => (await farm.status()).streams[0]).toMatchObject({ waiting: 1, workers: 0 });
  await shellWorker(farm, 'true', '--has', 'vram_gb=8');
  await farm.drained('pool');
  expect(worker.output).not.toContain('Starting big');
});

test('each card is one slot, and the worker announces itself', async () => {
  const { farm } = await poolFarm();
  const heard: any[] = [];
  farm.nc.subscribe('render.workers.pool', { callback: (_, message) => heard.push(message.json()) });
  await farm.publishMany(5, (index) => ({ id: `job-${index}` }));
  await shellWorker(farm, `echo $CUDA_VISIBLE_DEVICES >> cards; ${UNTIL_GO}`, '--gpus', '2,5');
  expect((await untilLines(farm, 'cards', 2)).sort()).toEqual(['2', '5']);
  await expect
    .poll(() => heard.at(-1))
    .toMatchObject({ slots: 2, host: expect.any(String), jobs: [{ id: 'job-0' }, { id: 'job-1' }] });
  expect(await farm.jsm.consumers.info('pool', 'normal')).toMatchObject({ num_ack_pending: 2, num_pending: 3 });
  writeFileSync(farm.path('go'), '');
  await farm.drained('pool');
});

test('an urgent job behind 500 bulk ones starts next, and a retry keeps its priority', async () => {
  const { farm } = await poolFarm('retry_delay: 0s');
  await farm.publishMany(500, (index) => ({ id: `bulk-${index}`, priority: 'low' }));
  const started: string[] = [];
  await libraryWorker(farm, async ({ id, attempt, priority }) => {
    started.push(`${id} ${priority}`);
    if (id === 'bulk-0') {
      await farm.publish({ id: 'usual' });
      await farm.publish({ id: 'urgent', priority: 'high' });
      await farm.routed();
    }
    if (id === 'urgent' && attempt === 1) throw new Error('once');
  });
  await until('every job', () => started.length === 503);
  expect(started.slice(0, 5)).toEqual(['bulk-0 low', 'urgent high', 'urgent high', 'usual normal', 'bulk-1 low']);
});

test('an idle worker is woken by the bell, and does not poll in between', async () => {
  const { farm } = await poolFarm();
  const seen: string[] = [];
  for (const subject of ['$JS.API.CONSUMER.MSG.NEXT.pool.high', 'render.bell.pool'])
    farm.nc.subscribe(subject, { callback: () => seen.push(subject) });
  let finished = 0;
  await libraryWorker(farm, () => finished++);
  // Without the bell, these would take a second each.
  for (let job = 1; job <= 100; job++) {
    await farm.publish({});
    await until('the job', () => finished === job);
  }
  seen.length = 0;
  const start = performance.now();
  await until('four more pulls', () => seen.length >= 4);
  expect(seen.length / ((performance.now() - start) / 1000)).toBeLessThan(5);
});

test("with the GPU pool saturated, thumbnails still run, and no worker gets another stream's job", async () => {
  const { farm } = await runningFarm();
  const got = { print: [] as string[], thumbnails: [] as string[] };
  const print = ({ id, signal }) => (got.print.push(id), sleep(60_000, undefined, { signal }));
  await libraryWorker(farm, print, { stream: 'render-print', has: { vram_gb: 48 }, concurrency: 2 });
  for (const concurrency of [1, 8])
    await libraryWorker(farm, ({ id }) => got.thumbnails.push(id), { stream: 'render-thumbnails', concurrency });
  await farm.publishMany(50, (index) => ({ id: `frame-${index}`, tier: 'gpu' }));
  await farm.publishMany(3000, (index) => ({ id: `job-${index}`, tier: 'cpu', priority: index % 10 }));
  await farm.routed();
  await farm.drained('render-thumbnails');
  expect(tally(got.thumbnails, numbered(3000))).toEqual(EXACTLY_ONCE);
  expect([got.thumbnails.length, got.print]).toEqual([3000, ['frame-0', 'frame-1']]);
});
