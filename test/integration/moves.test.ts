import { expect, test } from 'vitest';
import { SYNCED } from '../support/farm.ts';
import type { FarmOptions, TestFarm } from '../support/farm.ts';
import { EXACTLY_ONCE, numbered, runningFarm, tally } from '../support/fixture.ts';
import { until } from '../support/process.ts';
import { libraryWorker, poolFarm } from '../support/workers.ts';

const IDS = numbered(4000);

const routesTo = (stream: string, more = '') =>
  `tiers: [cpu]\nfields: { tier: { default: cpu } }\nstreams: { source: { retry_delay: 1h }, target: {} }\nroutes: [{ name: all, to: ${stream} }]\n${more}`;

/** A farm whose jobs wait in `source`, and whose rules now send them to `target`. */
async function aboutToReroute(more = '', options: FarmOptions = {}) {
  const { farm, router } = await runningFarm({ ...options, routes: routesTo('source', more) });
  await until('the first job', () => farm.publish({ id: IDS[0] }, { 'Nats-Msg-Id': 'first' }));
  await farm.publishMany(IDS.length - 1, (index) => ({ id: IDS[index + 1] }));
  await farm.routed();
  farm.writeRoutes(routesTo('target', more));
  await router.printed(/revision 2/);
  return { farm, router };
}

function atCopy(farm: TestFarm, count: number, act: () => unknown) {
  const copies = farm.nc.subscribe('render.jobs.target.*', { callback: () => copies.getReceived() === count && act() });
  return farm.nc.flush();
}

test('an election during a reroute leaves each job in one stream (G2)', { timeout: 150_000 }, async () => {
  const { farm } = await aboutToReroute('stream_replicas: 3\n', { cluster: true });
  const leader = farm.servers[Number((await farm.jsm.streams.info('target')).cluster!.leader!.slice(1))];
  await atCopy(farm, 600, () => leader.process.signal('SIGKILL'));
  farm.spawn('reroute', 'source');
  await leader.process.exited;
  await farm.drained('source');
  await expect.poll(async () => tally(await farm.ids('target'), IDS)).toEqual(EXACTLY_ONCE);
});

test('a reroute that is cut off for longer than duplicate_window doubles nothing, and runs nothing twice (G2)', async () => {
  const { farm, router } = await aboutToReroute('duplicate_window: 1s\n');
  await atCopy(farm, 1500, () => router.signal('SIGKILL'));
  farm.spawn('reroute', 'source');
  await router.exited;
  expect(await farm.count('source', 'target')).toBeGreaterThan(IDS.length);
  const ran: string[] = [];
  for (const stream of ['source', 'target'])
    await libraryWorker(farm, ({ id }) => ran.push(id), { stream, concurrency: 32 });
  await farm.drained('target');
  await farm.publish({}, { 'Nats-Msg-Id': 'clock' }, 'render.dead.failed');
  await until(
    'the window to pass',
    async () => !(await farm.publish({}, { 'Nats-Msg-Id': 'clock' }, 'render.dead.failed')).duplicate,
  );
  await farm.startRouter();
  await farm.drained('source', 'target');
  expect(tally(ran, IDS)).toEqual(EXACTLY_ONCE);
});

test('a job that is reported as cancelled during a reroute does not run (G9)', async () => {
  const { farm } = await aboutToReroute();
  const ran = new Set<string>();
  await libraryWorker(farm, ({ id }) => ran.add(id), { stream: 'target', concurrency: 32 });
  const chosen = IDS.filter((_, index) => index % 10 === 0);
  const [, { json }] = await Promise.all([farm.cli(['reroute', 'source']), farm.cli(['cancel', '--json', ...chosen])]);
  await farm.drained('source', 'target');
  const stopped = json.jobs.filter(({ cancelled }: any) => cancelled[0] === 'waiting').map(({ id }: any) => id);
  expect(stopped.length).toBeGreaterThan(0);
  expect(stopped.filter((id: string) => ran.has(id))).toEqual([]);
});

test('a reroute keeps attempts, and reads an id that came from Nats-Msg-Id', async () => {
  const { farm, router } = await runningFarm({ routes: routesTo('source') });
  const attempts: number[] = [];
  await libraryWorker(farm, () => Promise.reject(new Error('no')), { stream: 'source' });
  await libraryWorker(farm, ({ attempt }) => attempts.push(attempt), { stream: 'target' });
  await farm.publish({}, { 'Nats-Msg-Id': 'hero-1' });
  await until('its failure', async () => (await farm.why('hero-1')).waitingFor?.includes('retry'));
  farm.writeRoutes(
    routesTo('source').replace('routes: [', `routes: [{ name: hero, when: "id LIKE 'hero%'", to: target }, `),
  );
  await router.printed(/revision 2/);
  expect((await farm.cli(['reroute', 'source', '--json'])).json.moved).toEqual({ target: 1 });
  await expect.poll(() => attempts).toEqual([2]);
});

test("expiry never undoes an operator's pause", async () => {
  const { farm } = await poolFarm('ttl: 100ms');
  // The pause comes just as an expiry has stopped the consumers, and is about to start them again.
  for (let round = 0; round < 5; round++) {
    await farm.publishMany(2000, () => ({}));
    await until(
      'the expiry',
      async () => (await farm.jsm.consumers.info('pool', 'high')).paused || !(await farm.count('pool')),
    );
    await farm.cli(['pause', 'pool']);
    await farm.drained('pool');
    await until('the lock to go', async () => !(await farm.state('gate.pool')).lock, 5000);
    const consumers = await farm.jsm.consumers.list('pool').next();
    expect(consumers.map(({ paused }) => paused)).toEqual([true, true, true]);
    await farm.cli(['resume', 'pool']);
  }
});

test('a ttl does not read the jobs that are retrying', async () => {
  const { farm } = await poolFarm('ttl: 1h, retry_delay: 1h');
  await farm.publishMany(200, () => ({}));
  const consumer = await farm.nc.jetstream().consumers.get('pool', 'normal');
  for await (const job of await consumer.fetch({ max_messages: 200 })) job.nak(3_600_000);
  const requests = { 'DIRECT.GET.pool': 0, 'CONSUMER.INFO.pool.low': 0 };
  for (const request of Object.keys(requests))
    farm.nc.subscribe(`$JS.API.${request}`, { callback: () => requests[request]++ });
  await until('some passes', () => requests['CONSUMER.INFO.pool.low'] >= 10);
  expect(requests['DIRECT.GET.pool']).toBe(0);
});

test('a plan that a deposed lead left behind takes no job, although its sequences have come and gone', async () => {
  const routes =
    'tiers: [a, b]\nstreams: { pool:, other: }\nroutes: [{ name: a, tier: a, to: pool }, { name: b, to: other }]';
  const { farm, router } = await runningFarm({ routes });
  await farm.submit([{ id: 'kept', tier: 'b' }]);
  await farm.spawn('work', 'pool', '--', 'true').printed(/Working on/);
  await farm.submit([{ id: 'finished', tier: 'a' }], '--wait');
  await farm.drained('pool');
  await router.stop('SIGTERM');

  const [{ seq, headers }] = await farm.read('other');
  const stamp = headers.last('Nats-Time-Stamp');
  const time = Date.parse(`${stamp.slice(0, 19)}Z`) / 1000 + stamp.slice(20, -1).padEnd(9, '0');
  const job = {
    stream: 'other',
    seq,
    time,
    id: 'kept',
    ticket: headers.get('Nats-Msg-Id'),
    priority: 'normal',
    earlierAttempts: 0,
  };
  const steps = [{ kind: 'queue', cause: 'rerouted', job, stream: 'pool', priority: 'normal', attempts: 0 }];
  await farm.publish(
    { to: 'pool', created: (await farm.jsm.streams.info('pool')).created, after: 0, since: 0, steps },
    undefined,
    '$KV.render-state.move',
  );
  await farm.startRouter();
  await expect.poll(() => farm.why('kept')).toMatchObject({ state: 'done', attempts: [{ outcome: 'done' }] });
});

test('a cancel that is cut off leaves no job lost', async () => {
  const { farm, router } = await runningFarm({ config: SYNCED });
  await farm.submit(numbered(4000).map((id, frame) => ({ id, frame, tier: 'cpu' })));
  await farm.routed();
  const command = farm.spawn('cancel', '--where', 'frame > 0');
  await until('the first removals', async () => (await farm.count('render-thumbnails')) < 3900);
  await Promise.all([command.stop(), router.stop()]);
  await farm.startRouter();
  const states = async () => (await farm.cli(['jobs', '--group-by', 'stream', '--json'])).json.states;
  await expect.poll(async () => (await states()).waiting === (await farm.count('render-thumbnails'))).toBe(true);
  expect(Object.keys(await states()).sort()).toEqual(['cancelled', 'waiting']);
});

test("a pause that has outlived the router's lock is not taken for an operator's", async () => {
  const { farm } = await poolFarm();
  await farm.jsm.consumers.pause('pool', 'normal', new Date('2199-01-01T00:00:00Z'));
  await libraryWorker(farm, () => {});
  await farm.publish({ id: 'a' });
  await expect.poll(() => farm.stateOf('a')).toBe('done');
});
