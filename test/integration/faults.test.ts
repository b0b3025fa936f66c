import { expect, test } from 'vitest';
import { DEAD, SHIPPED_ROUTES, type TestFarm, TIER_STREAMS } from '../support/farm.ts';
import { EXACTLY_ONCE, numbered, openFarm, runningFarm, tally } from '../support/fixture.ts';
import { until } from '../support/process.ts';

const ALL = [...TIER_STREAMS, DEAD];
const mixed = (index: number) => ({ id: `job-${index}`, tier: ['cpu', 'gpu', 'gpu-xl', 'tpu'][index % 4] });

async function expectEachOnce(farm: TestFarm, count: number) {
  await farm.routed();
  expect(tally(await farm.ids(...ALL), numbered(count))).toEqual(EXACTLY_ONCE);
}

async function withBacklog(count: number, options?: Parameters<typeof openFarm>[0]) {
  const { farm, router } = await runningFarm(options);
  await router.stop('SIGTERM');
  await farm.publishMany(count, mixed);
  return farm;
}

test('jobs accepted while no router runs arrive in order (G1, G7)', async () => {
  const farm = await withBacklog(20_000);
  await farm.startRouter();
  await farm.routed();
  expect(await farm.ids('render-print')).toEqual(numbered(20_000).filter((_, index) => index % 4 === 1));
});

test('a backlog of large jobs is routed in under 300 MB', async () => {
  const { farm, router: first } = await runningFarm();
  await first.stop('SIGTERM');
  await farm.publishMany(6000, (index) => ({ ...mixed(index), notes: 'n'.repeat(100_000) }));
  const router = await farm.startRouter();
  let peakBytes = 0;
  await until('the backlog to be routed', async () => {
    peakBytes = Math.max(peakBytes, await router.residentBytes());
    return (await farm.count(...ALL)) === 6000;
  });
  expect(peakBytes / 2 ** 20).toBeLessThan(300);
});

test('kill -9 under load loses and doubles nothing (G2, G3)', async () => {
  const farm = await withBacklog(150_000);
  for (let kills = 1; kills <= 5; kills++) {
    const router = farm.spawnRouter();
    await farm.holds(kills * 20_000, ...ALL);
    await router.stop();
  }
  await farm.startRouter();
  await expectEachOnce(farm, 150_000);
});

test.each(['SIGTERM', 'SIGKILL'] as const)('routing goes on after the broker gets %s under load', async (signal) => {
  const farm = await withBacklog(100_000);
  const router = farm.spawnRouter();
  await farm.holds(10_000, ...ALL);
  await farm.server.process.stop(signal);
  await expect.poll(async () => (await router.get('/readyz')).status).toBe(503);
  expect((await router.get('/healthz')).status).toBe(200);
  await farm.server.start();
  await expectEachOnce(farm, 100_000);
  expect((await router.get('/readyz')).status).toBe(200);
});

test('a standby takes over from a frozen lead, which adds nothing when it wakes', async () => {
  const farm = await withBacklog(100_000);
  const first = await farm.startRouter();
  first.signal('SIGSTOP');
  const second = await farm.startRouter();
  await second.printed(/This router leads/);
  await farm.holds(60_000, ...ALL);
  first.signal('SIGCONT');
  await first.printed(/Standing by/);
  await expectEachOnce(farm, 100_000);
  expect((await first.get('/readyz')).status).toBe(200);
});

/** Returns once the broker has forgotten every message id so far. */
async function pastDuplicateWindow(farm: TestFarm) {
  const marker = () => farm.nc.jetstream().publish('render.jobs.render-gpu-xl.low', '', { msgID: 'marker' });
  await marker();
  await until('the broker to forget ids', async () => !(await marker()).duplicate);
  await farm.jsm.streams.purge('render-gpu-xl', { filter: 'render.jobs.render-gpu-xl.low' });
}

test('a lead that wakes after its successor has come and gone goes on from the record', async () => {
  const { farm, router: first } = await runningFarm({ routes: `${SHIPPED_ROUTES}duplicate_window: 1s\n` });
  first.signal('SIGSTOP');
  const second = await farm.startRouter();
  await farm.publishMany(8, mixed);
  await farm.routed();
  await second.stop('SIGTERM');
  await pastDuplicateWindow(farm);
  first.signal('SIGCONT');
  await farm.publishMany(4, (index) => mixed(index + 8));
  await expectEachOnce(farm, 12);
});

test('SIGTERM drains: all that was forwarded is recorded', async () => {
  const farm = await withBacklog(100_000);
  const router = farm.spawnRouter();
  await farm.holds(10_000, ...ALL);
  expect(await router.stop('SIGTERM')).toBe(0);
  expect(await farm.state('progress')).toMatchObject({ through: await farm.count(...ALL), behind: {} });
});

test('a stream that refuses writes holds back only its own jobs, over a restart too (G5, G6)', async () => {
  const { farm, router } = await runningFarm({ routes: `${SHIPPED_ROUTES}duplicate_window: 1s\nhistory: 1s\n` });
  await farm.jsm.streams.update('render-print', { max_msgs: 100 });
  await farm.publishMany(60_000, mixed);
  await farm.holds(45_100, ...ALL);
  await router.printed(/Jobs for render-print are held back: maximum messages/);
  await until('the exact point of refusal', async () => (await farm.state('progress')).behind['render-print'] === 401);
  await router.stop('SIGTERM');
  // Past the duplicate window, only the record of progress keeps the other streams from getting their jobs again.
  await pastDuplicateWindow(farm);
  await farm.startRouter();
  await until(
    'the history to be trimmed up to the held jobs',
    async () => (await farm.jsm.streams.info('render-incoming')).state.first_seq === 402,
  );
  expect(await farm.count('render-print')).toBe(100);

  await farm.jsm.streams.update('render-print', { max_msgs: -1 });
  await expectEachOnce(farm, 60_000);
  expect(await farm.ids('render-print')).toEqual(numbered(60_000).filter((_, index) => index % 4 === 1));
  await farm.drained('render-incoming');
});

test('deleted consumers and streams are recreated, and nothing is routed again', async () => {
  const { farm } = await runningFarm();
  await farm.publishMany(8, mixed);
  await farm.routed();
  await farm.jsm.streams.delete('render-print');
  await farm.jsm.consumers.delete('render-thumbnails', 'high');
  for await (const { name } of farm.jsm.consumers.list('render-incoming'))
    await farm.jsm.consumers.delete('render-incoming', name);
  await farm.publish({ id: 'after', tier: 'gpu' });
  await farm.routed();
  expect(await farm.ids('render-print')).toEqual(['after']);
  expect(
    (await until('the consumer', () => farm.jsm.consumers.info('render-thumbnails', 'high'))).config.durable_name,
  ).toBe('high');
});

test('a recreated incoming stream reuses sequences, and its jobs are still new', async () => {
  const { farm } = await runningFarm();
  await farm.publishMany(8, mixed);
  await farm.routed();
  await farm.jsm.streams.delete('render-incoming');
  await until('the incoming stream', () => farm.jsm.streams.info('render-incoming'));
  await farm.publishMany(12, (index) => mixed(index + 8));
  await expectEachOnce(farm, 20);
});

test('deleted state is rebuilt by the running router', async () => {
  const { farm } = await runningFarm();
  await farm.publishMany(8, mixed);
  await farm.routed();
  await farm.jsm.streams.delete('KV_render-state');
  await farm.routed();
  await farm.publishMany(4, (index) => mixed(index + 8));
  await expectEachOnce(farm, 12);
});

test('state that is overwritten with something else is rebuilt too', async () => {
  const { farm } = await runningFarm();
  for (const key of ['head', 'progress'])
    await farm.publish({ stream: 'other', seq: 1 }, undefined, `$KV.render-state.${key}`);
  await farm.publishMany(4, mixed);
  await expectEachOnce(farm, 4);
});

test('it waits for a broker that is not up yet', async () => {
  const farm = await openFarm();
  await farm.server.process.stop();
  const router = farm.spawnRouter();
  await router.printed(/Waiting for the broker/);
  expect(await router.get('/readyz')).toMatchObject({ status: 503, text: 'not ready: not connected to the broker\n' });
  await farm.server.start();
  await router.ready();
  expect((await router.get('/readyz')).status).toBe(200);
});

test('history is trimmed to its size, but not past what is routed', async () => {
  const farm = await withBacklog(20_000, { routes: `${SHIPPED_ROUTES}history_size: 100KB\n` });
  await farm.startRouter();
  await expectEachOnce(farm, 20_000);
  await expect.poll(async () => (await farm.jsm.streams.info('render-incoming')).state.bytes).toBeLessThan(101_000);
});
