import { writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { expect, test } from 'vitest';
import { SHIPPED_ROUTES, type TestFarm } from '../support/farm.ts';
import { runningFarm } from '../support/fixture.ts';
import { until } from '../support/process.ts';
import { plainPull, poolFarm, poolRoutes, shellWorker, UNTIL_GO, untilLines } from '../support/workers.ts';

const alarmsOf = async (farm: TestFarm) => (await farm.status()).alarms.map(({ alarm }) => alarm);
const firing = (farm: TestFarm, name: string) =>
  until(name, async () => (await farm.status()).alarms.find(({ alarm }) => alarm === name));

test('waiting, running and retrying jobs are told apart, and an old retry sets the age', async () => {
  const { farm, router } = await poolFarm('retry_delay: 1h');
  await shellWorker(farm, `[ $RENDER_JOB_ID != retry ] || exit 1; [ $RENDER_JOB_ID = quick ] || ${UNTIL_GO}`);
  for (const id of ['retry', 'quick', 'running']) await farm.publish({ id, priority: 'low' });
  await untilLines(farm, 'runs', 3);
  await expect
    .poll(() => router.metric('stream_oldest_waiting_seconds{stream="pool",priority="low"}'))
    .toBeGreaterThan(1);
  for (const id of ['first', 'second']) await farm.publish({ id });
  await farm.publish({ id: 'urgent', priority: 'high' });
  await farm.routed();

  const [pool] = (await farm.status()).streams;
  expect(pool).toMatchObject({
    waiting: 3,
    running: 1,
    retrying: 1,
    workers: 1,
    slots: 1,
    paused: false,
    hosts: [hostname()],
  });
  expect(pool.oldestSeconds).toBe(pool.priorities.low.oldestSeconds);
  expect(await router.metric('stream_waiting_jobs{stream="pool",priority="normal"}')).toBe(2);
  expect(await router.metric('job_outcomes_total{stream="pool",priority="low",outcome="retry"}')).toBe(1);
  expect(await router.metric('job_run_seconds_count{stream="pool",priority="low"}')).toBe(2);
  expect(JSON.parse((await router.get('/api/status')).text).streams).toMatchObject([{ waiting: 3 }]);

  expect(await farm.why('second')).toMatchObject({
    state: 'waiting',
    ahead: 2,
    route: 'all',
    revision: 1,
    waitingFor: expect.stringContaining('a free slot'),
  });
  expect(await farm.why('running')).toMatchObject({ state: 'running', host: hostname(), attempt: 1 });
  expect(await farm.why('retry')).toMatchObject({
    state: 'retrying',
    waitingFor: expect.stringMatching(/its retry, due in/),
  });
  expect(await farm.why('quick')).toMatchObject({ state: 'done', stream: 'pool' });
  expect(await farm.cli(['why', 'nobody'])).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('nobody is unknown'),
  });
});

test('why finds jobs with no router, and before they are routed', async () => {
  const { farm, router } = await runningFarm();
  await farm.publishMany(5000, (index) => ({ id: `job-${index}`, tier: index === 7 ? 'tpu' : 'gpu-xl' }));
  await farm.routed();
  await router.stop('SIGTERM');
  await farm.publish({ id: 'late', tier: 'gpu' });
  expect(await farm.why('job-4000')).toMatchObject({
    state: 'waiting',
    ahead: 3999,
    waitingFor: 'a worker: render-gpu-xl has none',
  });
  expect(await farm.why('job-7')).toMatchObject({ state: 'dead', reason: 'unknown-tier' });
  expect(await farm.why('late')).toMatchObject({
    state: 'not-routed',
    stream: 'render-print',
    waitingFor: 'a router: none is running',
  });
  expect(await farm.cli(['status'])).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/^ALARM routing-stalled: No router[^]*render-gpu-xl +4,999/),
  });
});

test('depth, oldest and no-workers fire and clear, and a busy pool is not absent', async () => {
  const { farm, router } = await poolFarm('alarms: { depth: 2, oldest: 1s, no-workers: 500ms }');
  expect((await farm.cli(['status'])).code).toBe(0);
  await farm.publishMany(5, () => ({}));
  await expect.poll(() => alarmsOf(farm)).toEqual(['no-workers', 'oldest', 'depth']);
  expect(await firing(farm, 'no-workers')).toMatchObject({
    stream: 'pool',
    action: expect.stringContaining('render-router work pool'),
  });
  expect(await router.metric('alarm{stream="pool",alarm="no-workers"}')).toBe(1);
  await shellWorker(farm, UNTIL_GO);
  await expect.poll(() => alarmsOf(farm)).toEqual(['oldest', 'depth']);
  writeFileSync(farm.path('go'), '');
  await expect.poll(() => alarmsOf(farm)).toEqual([]);
  expect(router.output.match(/Alarm no-workers.{9}/g)).toEqual([
    'Alarm no-workers: pool ha',
    'Alarm no-workers of pool ',
  ]);
});

test('a plain client counts as a worker while it pulls or holds a job', async () => {
  const { farm } = await poolFarm('lease: 2s');
  const pool = async () => (await farm.status()).streams[0];
  const pulling = plainPull(farm);
  await expect.poll(pool).toMatchObject({ workers: 1 });
  await farm.publish({});
  (await pulling).working();
  await expect.poll(pool).toMatchObject({ workers: 1, running: 1 });
  await expect.poll(pool).toMatchObject({ workers: 0, running: 0, retrying: 1 });
});

test("the farm's own alarms say what is wrong", async () => {
  const { farm } = await runningFarm();
  await farm.jsm.streams.update('render-print', { max_msgs: 1 });
  await farm.publishMany(2, () => ({ tier: 'gpu' }));
  await farm.publish({});
  expect((await firing(farm, 'dead-letters')).message).toContain('1 missing-tier');
  farm.writeRoutes(SHIPPED_ROUTES.replace('4h', '4'));
  expect((await firing(farm, 'reload-failed')).message).toMatch(/routes\.yaml:\d+:\d+: error/);
  await farm.jsm.streams.update('render-gpu-xl', { max_age: 9e13 });
  expect((await firing(farm, 'drift')).message).toContain('render-gpu-xl: max_age 90000s → 0s');
  expect((await firing(farm, 'routing-stalled')).message).toContain('render-print refuses jobs: maximum messages');
});

test.each([
  ["the server's", 'jetstream { max_file_store: 4MB }'],
  [
    "the account's",
    'accounts { FARM { jetstream { max_file: 4MB }, users: [{ user: u, password: p }] } }\nno_auth_user: u',
  ],
])('storage fires before %s limit is reached', async (_, config) => {
  const { farm } = await runningFarm({ config, routes: poolRoutes() });
  await expect.poll(async () => (await farm.status()).storage?.limitBytes).toBeCloseTo(4_000_000, -6);
  expect(await alarmsOf(farm)).toEqual([]);
  // The history gives way, so it takes open jobs to fill the store.
  await until(
    'the alarm',
    async () => {
      await farm.publish('{}'.padEnd(100_000));
      await farm.routed();
      return (await alarmsOf(farm)).includes('storage');
    },
    60_000,
  );
  expect((await firing(farm, 'storage')).message).toMatch(/MB of 4[\d.]* MB/);
});

test('only the lead exports figures, a standby shows them, and none outlives the broker', async () => {
  const { farm, router: lead } = await poolFarm();
  const standby = await farm.startRouter();
  const series = 'stream_waiting_jobs{stream="pool",priority="normal"}';
  await farm.publish({});
  await expect.poll(() => lead.metric(series)).toBe(1);
  expect((await standby.get('/metrics')).text).not.toMatch(/^render_router_(stream_|incoming_|storage_|alarm)/m);
  expect(JSON.parse((await standby.get('/api/status')).text).routers).toHaveLength(2);
  await lead.stop();
  await expect.poll(() => standby.metric(series)).toBe(1);
  await farm.server.process.stop();
  await expect
    .poll(async () => (await standby.get('/metrics')).text)
    .not.toMatch(/^render_router_(stream_|incoming_|dead_letter_jobs)/m);
});
