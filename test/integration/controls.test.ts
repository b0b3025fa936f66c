import { expect, test } from 'vitest';
import { DEAD } from '../support/farm.ts';
import { EXACTLY_ONCE, numbered, runningFarm, tally } from '../support/fixture.ts';
import { until } from '../support/process.ts';
import { isAlive, libraryWorker, linesOf, poolFarm, shellWorker, UNTIL_GO, untilLines } from '../support/workers.ts';

test('a paused stream accepts jobs and starts none, and the most urgent starts first on resume', async () => {
  const { farm } = await poolFarm('alarms: { no-workers: 0s }');
  expect((await farm.cli(['pause', 'pool'])).code).toBe(0);
  await farm.publishMany(3, (index) => ({ id: `bulk-${index}`, priority: 'low' }));
  await farm.routed();
  expect(await farm.status()).toMatchObject({ alarms: [], streams: [{ paused: true, waiting: 3 }] });
  await shellWorker(farm, 'true');
  const pulls = farm.nc.subscribe('$JS.API.CONSUMER.MSG.NEXT.pool.low', { callback() {} });
  await until('the worker to ask in vain', () => pulls.getReceived() > 1);
  await farm.publish({ id: 'urgent', priority: 'high' });
  await farm.routed();
  expect(linesOf(farm, 'runs')).toEqual([]);
  await farm.cli(['resume', 'pool']);
  expect(await untilLines(farm, 'runs', 4)).toEqual(['urgent#1', 'bulk-0#1', 'bulk-1#1', 'bulk-2#1']);
});

test('cancel removes a waiting job and stops a running one, but not a later job under the same id', async () => {
  const { farm } = await poolFarm();
  const events = await farm.events();
  await shellWorker(farm, `echo $$ >> pids; ${UNTIL_GO}`);
  for (const id of ['running', 'waiting']) await farm.publish({ id });
  const [pid] = await untilLines(farm, 'pids', 1);
  expect((await farm.cli(['cancel', 'waiting', 'running'])).code).toBe(0);
  await expect.poll(() => isAlive(pid)).toBe(false);
  expect(events.map(({ outcome }) => outcome)).toEqual(['cancelled', 'cancelled']);
  expect(await farm.cli(['cancel', 'waiting', 'nobody'])).toMatchObject({
    code: 1,
    stdout: 'waiting has already ended.\nnobody is not known.\n0 of 1 job cancelled; 1 had already ended.\n',
  });

  await farm.publish({ id: 'waiting' });
  expect(await untilLines(farm, 'runs', 2)).toEqual(['running#1', 'waiting#1']);
  expect(await farm.why('waiting')).toMatchObject({ state: 'running', others: [{ state: 'cancelled' }] });
  expect(await farm.count(DEAD)).toBe(0);
});

test('a cancel holds while the worker is offline, and while no router runs', async () => {
  const { farm, router } = await poolFarm();
  const worker = await shellWorker(farm, `echo $$ >> pids; ${UNTIL_GO}`);
  await farm.publish({ id: 'running' });
  const [pid] = await untilLines(farm, 'pids', 1);
  worker.signal('SIGSTOP');
  await router.stop('SIGTERM');
  await farm.publish({ id: 'unrouted' });
  expect((await farm.cli(['cancel', 'running', 'unrouted'])).code).toBe(0);
  worker.signal('SIGCONT');
  await expect.poll(() => isAlive(pid)).toBe(false);
  await farm.startRouter();
  await farm.publish({ id: 'next' });
  expect(await untilLines(farm, 'runs', 2)).toEqual(['running#1', 'next#1']);
  expect((await farm.why('unrouted')).state).toBe('cancelled');
});

const routes = (bigGoesTo: string) => `tiers: [cpu, gpu]
streams: { pool: { retry_delay: 1h }, gpus: }
routes: [{ name: small, tier: cpu, to: pool }, { name: big, tier: gpu, to: ${bigGoesTo} }]`;

async function misrouted(jobs: number, tierAt: (index: number) => string) {
  const { farm, router } = await runningFarm({ routes: routes('pool') });
  await farm.publishMany(jobs, (index) => ({ id: `job-${index}`, tier: tierAt(index) }));
  await farm.routed();
  farm.writeRoutes(routes('gpus'));
  await router.printed(/revision 2/);
  return { farm, router };
}

test('reroute moves waiting and retrying jobs, and leaves running ones and a pause alone', async () => {
  const { farm } = await misrouted(6, (index) => (index === 4 ? 'cpu' : 'gpu'));
  await shellWorker(farm, `[ $RENDER_JOB_ID != job-0 ] || exit 1; ${UNTIL_GO}`);
  await untilLines(farm, 'runs', 2);
  await farm.cli(['pause', 'pool']);
  expect((await farm.cli(['reroute', 'pool', '--json'])).json).toEqual({
    stream: 'pool',
    moved: { gpus: 4 },
    revision: 2,
    stayed: 2,
    dryRun: false,
    warnings: [expect.stringContaining('pool is paused and gpus is not')],
  });
  expect([await farm.ids('pool'), await farm.ids('gpus')]).toEqual([
    ['job-1', 'job-4'],
    ['job-0', 'job-2', 'job-3', 'job-5'],
  ]);
  expect((await farm.status()).streams[0].paused).toBe(true);
  expect(await farm.why('job-3')).toMatchObject({ state: 'waiting', stream: 'gpus', ahead: 2, others: [] });
});

test('a job that is rerouted behind newer ones keeps its age', async () => {
  const { farm } = await misrouted(1, () => 'gpu');
  await farm.publish({ tier: 'gpu' });
  await farm.routed();
  const { oldestSeconds } = (await farm.status()).streams[0];
  await farm.cli(['reroute', 'pool']);
  const moved = await until('the figures', async () =>
    (await farm.status()).streams.find(({ waiting }) => waiting === 2),
  );
  expect(moved.oldestSeconds).toBeGreaterThan(oldestSeconds);
});

test('reroute survives the death of its command and of the router, beside a busy worker', async () => {
  const { farm, router } = await misrouted(20_000, () => 'gpu');
  const ran: string[] = [];
  await libraryWorker(farm, ({ id }) => (ran.push(id), new Promise((done) => setTimeout(done, 2))));
  const command = farm.spawn('reroute', 'pool');
  await farm.holds(3000, 'gpus');
  await Promise.all([command.stop(), router.stop()]);
  expect(await farm.count('pool')).toBeGreaterThan(0);
  await farm.startRouter();
  await farm.drained('pool');
  expect(tally([...ran, ...(await farm.ids('gpus'))], numbered(20_000))).toEqual(EXACTLY_ONCE);
  await expect.poll(async () => (await farm.jsm.consumers.info('pool', 'normal')).paused).toBeFalsy();
});

test('reroute into a stream that refuses jobs stops, and leaves each job in one place', async () => {
  const { farm } = await misrouted(500, () => 'gpu');
  await farm.jsm.streams.update('gpus', { max_msgs: 100 });
  expect(await farm.cli(['reroute', 'pool'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('gpus refuses jobs'),
  });
  expect(tally(await farm.ids('pool', 'gpus'), numbered(500))).toEqual(EXACTLY_ONCE);
  expect((await farm.jsm.consumers.info('pool', 'normal')).paused).toBeFalsy();
});
