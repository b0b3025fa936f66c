import { cpSync, renameSync, rmSync } from 'node:fs';
import { connect } from 'nats';
import { expect, onTestFinished, test } from 'vitest';
import { mountDisk } from '../support/disk.ts';
import { EXACTLY_ONCE, numbered, openFarm, runningFarm, tally } from '../support/fixture.ts';
import { freePort, until } from '../support/process.ts';
import { required } from '../support/tools.ts';
import { libraryWorker, poolFarm, poolRoutes } from '../support/workers.ts';

const LIMITS = {
  server: 'jetstream { max_file_store: 4MB }',
  account: 'accounts { A { jetstream { max_file: 4MB }, users: [{ user: u, password: p }] } }\nno_auth_user: u',
};

test.for(['server', 'account'])("the history gives way before the %s's limit refuses a job", async (kind) => {
  const { farm } = await runningFarm({
    routes: `${poolRoutes().replace('streams: {', 'streams: { idle: {},').replace('routes: [', 'routes: [{ name: idle, when: "id = \'open\'", to: idle }, ')}`,
    config: LIMITS[kind],
  });
  await farm.publish({ id: 'open' });
  let ran = 0;
  await libraryWorker(farm, () => void (ran += 1), { concurrency: 16 });
  for (let sent = 100; sent <= 15_000; sent += 100) {
    await Promise.all(numbered(100).map(() => farm.publish({ scene: 's'.repeat(400) })));
    await until('the jobs to end', () => ran === sent);
  }
  expect(await farm.why('open')).toMatchObject({ state: 'waiting' });
  expect(await farm.alarms()).not.toContain('lost-jobs');
});

test('a router starts on a full store, with a lower history_size', async () => {
  const { farm, router } = await poolFarm();
  await libraryWorker(farm, () => {}, { concurrency: 16 });
  await farm.publishMany(4000, () => ({ scene: 's'.repeat(2000) }));
  await farm.routed();
  await farm.drained('pool');
  await router.stop('SIGTERM');
  farm.server.config = 'jetstream { max_file_store: 8MB }';
  await farm.restartBroker();
  await expect(farm.publish({})).rejects.toThrow();
  farm.writeRoutes(`${poolRoutes()}history_size: 1MiB\n`);
  expect((await farm.startRouter()).output).toMatch(/in force as revision 2/);
  await farm.publish({});
});

test('after a full disk, intake-failed fires, and the embedded broker is restarted with every confirmed job', async ({
  skip,
}) => {
  const farm = await openFarm({ routes: poolRoutes() });
  const disk = required('the right to mount', mountDisk(farm.path('disk'), '48m')) ?? skip();
  onTestFinished(disk.unmount);
  const port = await freePort();
  const router = await farm.startRouter('--embedded', '--port', String(port), '--data', farm.path('disk/data'));
  const nc = await connect({ port, maxReconnectAttempts: -1, reconnectTimeWait: 50 });
  onTestFinished(() => nc.close());
  const [confirmed, ran]: string[][] = [[], []];
  let sent = 0;
  const submit = async (id = `job-${sent++}`) => {
    await nc.jetstream().publish('render.incoming', JSON.stringify({ id, pad: 'p'.repeat(9000) }), { timeout: 1000 });
    return confirmed.push(id);
  };
  await libraryWorker(farm, ({ id }) => ran.push(id), { server: `nats://127.0.0.1:${port}` });
  for (let job = 0; job < 20; job++) await submit();
  await until('those to end', () => ran.length === 20);
  disk.fill();
  await until('a failure', () =>
    submit().then(
      () => false,
      () => true,
    ),
  );
  await router.printed(/Alarm intake-failed/, 15_000);
  expect((await router.get('/readyz')).status).toBe(503);
  disk.free();
  await until('a job to be stored again', submit);
  await expect.poll(() => tally(ran, confirmed).lost).toBe(0);
  await router.printed(/intake-failed has cleared/);
});

test(
  'repair brings back a disabled incoming stream with every unrouted job, and may be cut off',
  { timeout: 180_000 },
  async () => {
    const routes = `${poolRoutes()}stream_replicas: 3\n`;
    const { farm, router } = await runningFarm({ routes, cluster: true });
    await until('the first job', () => farm.publish({ id: 'routed' }, { 'Nats-Msg-Id': 'routed' }));
    await farm.routed();
    await router.stop('SIGTERM');
    const ids = numbered(3000);
    await farm.publishMany(ids.length, (index) => ({ id: ids[index] }));
    const disable = () => farm.publish({}, { 'Nats-Expected-Last-Msg-Id': 'wrong' }).catch(() => {});
    await until(
      'the stream to be disabled',
      async () => (await disable(), !(await farm.jsm.streams.info('render-incoming')).cluster?.leader),
    );
    farm.writeRoutes(routes.replace('pool: {  }', 'pool: { attempts: 5 }'));
    const next = farm.spawnRouter();
    await next.printed(/Alarm intake-failed/, 20_000);
    expect((await farm.state('head')).revisions, 'no activation rests on a stale answer').toHaveLength(1);

    const first = farm.spawn('repair');
    const deleted = farm.nc.subscribe('$JS.API.STREAM.DELETE.render-incoming', {
      callback: () => first.signal('SIGKILL'),
    });
    await first.exited;
    deleted.unsubscribe();
    await until('the repair', async () => (await farm.cli(['repair'])).stdout.includes('3,000 unrouted jobs'), 60_000);
    await farm.holds(ids.length + 1, 'pool');
    expect(tally(await farm.ids('pool'), ['routed', ...ids])).toEqual(EXACTLY_ONCE);
    expect([await farm.stateOf('routed'), (await farm.cli(['repair'])).stdout]).toEqual([
      'waiting',
      expect.stringMatching(/not disabled/),
    ]);
    await next.printed(/intake-failed has cleared/);
  },
);

test("a restored store has its jobs routed once, and takes the router's newer rules", async () => {
  const routesTo = (stream: string) =>
    poolRoutes().replace('streams: {', 'streams: { other: {},').replace('to: pool', `to: ${stream}`);
  const { farm, router: first } = await runningFarm({ routes: routesTo('pool') });
  await farm.publish({ id: 'routed' });
  await farm.routed();
  await first.stop('SIGTERM');
  await farm.publish({ id: 'unrouted' });
  const [store, backup] = [`${farm.server.directory}/jetstream`, farm.path('backup')];
  await farm.server.process.stop('SIGTERM');
  cpSync(store, backup, { recursive: true });
  await farm.server.start();
  await farm.reconnected();
  const router = await farm.startRouter();
  farm.writeRoutes(routesTo('other'));
  await router.printed(/revision 2/);
  await farm.publish({ id: 'since the backup' });
  await farm.routed();

  await farm.server.process.stop('SIGTERM');
  rmSync(store, { recursive: true });
  renameSync(backup, store);
  await farm.server.start();
  await router.printed(/revision 2\.[^]*revision 2\./);
  await farm.reconnected();
  await farm.publish({ id: 'new' });
  await expect
    .poll(async () => [await farm.ids('pool'), await farm.ids('other')])
    .toEqual([['routed', 'unrouted'], ['new']]);
  expect(await Promise.all(['unrouted', 'since the backup', 'new'].map((id) => farm.stateOf(id)))).toEqual([
    'waiting',
    'unknown',
    'waiting',
  ]);
});

test('a firing alarm holds through a failover', async () => {
  const { farm, router } = await poolFarm('alarms: { no-workers: 3s }');
  const standby = await farm.startRouter();
  await farm.publish({});
  await router.printed(/Alarm no-workers/);
  const { alarms } = await until('the alarm to be stored', () => farm.state('alarms'));
  await router.stop();
  await standby.printed(/This router leads/);
  expect((await farm.status()).alarms).toMatchObject([{ alarm: 'no-workers', since: alarms[0].since }]);
});
