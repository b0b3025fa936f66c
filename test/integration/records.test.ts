import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { DEAD } from '../support/farm.ts';
import { EXACTLY_ONCE, numbered, openFarm, runningFarm, tally } from '../support/fixture.ts';
import { until } from '../support/process.ts';
import {
  librarySubmitter,
  libraryWorker,
  linesOf,
  plainPull,
  poolFarm,
  poolRoutes,
  shellWorker,
  UNTIL_GO,
  untilLines,
} from '../support/workers.ts';

const SYNCED = 'jetstream { sync_interval: always }';
const jobsOf = (ids: string[]) => ids.map((id) => ({ id }));

test('a purged or deleted job is lost and never done, until it is sent again or cancelled (G8)', async () => {
  const { farm } = await poolFarm();
  await farm.publishMany(3000, (index) => ({ id: `job-${index}` }));
  await farm.routed();
  await farm.jsm.streams.deleteMessage('pool', 1501, false);
  await expect.poll(() => farm.stateOf('job-1500'), { timeout: 10_000 }).toBe('lost');
  expect((await farm.status()).lost).toEqual({ total: 1 });
  expect(await farm.alarms()).toContain('lost-jobs');
  expect((await farm.cli(['cancel', 'job-1500'])).stdout).toMatch(/cancelled/);
  await expect.poll(() => farm.alarms()).not.toContain('lost-jobs');

  const waiting = farm.submit([{ id: 'waited' }], '--wait');
  await farm.holds(3000, 'pool');
  await farm.jsm.streams.purge('pool');
  expect(await waiting).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/waited lost: .*word of that was lost/),
  });
  await expect.poll(async () => (await farm.status()).lost.total).toBe(3000);
  expect(await farm.count('pool')).toBe(0);
  await farm.submit([{ id: 'waited' }]);
  await expect.poll(async () => (await farm.status()).lost.total).toBe(2999);
});

test("a plain client's ack is evidence, with a router or with none", async () => {
  const { farm, router } = await poolFarm();
  await farm.submit(jobsOf(['a', 'b', 'gone']));
  await (await plainPull(farm)).ackAck();
  await expect.poll(() => farm.stateOf('a')).toBe('done');
  await router.stop('SIGTERM');
  await (await plainPull(farm)).ackAck();
  await farm.jsm.streams.purge('pool');
  const states = () => Promise.all(['a', 'b', 'gone'].map((id) => farm.stateOf(id)));
  await expect.poll(states).toEqual(['done', 'done', 'lost']);
  await farm.startRouter();
  await expect.poll(states).toEqual(['done', 'done', 'lost']);
});

test.for(['waiting', 'handed out'])('a stream that lost its tail is refilled, with its jobs %s', async (kind) => {
  const { farm, router } = await runningFarm({ routes: poolRoutes('lease: 1s'), config: SYNCED });
  await farm.submit(jobsOf(numbered(100)));
  await farm.routed();
  const consumer = await farm.nc.jetstream().consumers.get('pool', 'normal');
  if (kind === 'handed out') await Array.fromAsync(await consumer.fetch({ max_messages: 100 }));
  await router.stop();
  await farm.cutShort('pool', 0.7);
  expect(await farm.count('pool')).toBeLessThan(100);
  await farm.startRouter();
  await farm.submit(jobsOf(numbered(50, 'later-')));
  const ran: string[] = [];
  await libraryWorker(farm, ({ id }) => ran.push(id), { concurrency: 8 });
  await expect.poll(() => tally(ran, [...numbered(100), ...numbered(50, 'later-')])).toEqual(EXACTLY_ONCE);
  expect(await farm.why('job-99')).toMatchObject({
    history: expect.arrayContaining([expect.stringMatching(/restored from the history/)]),
  });
});

test('a term() just after the lead was killed gives one whole dead letter', async () => {
  const { farm, router } = await poolFarm();
  const copies = farm.nc.subscribe('render.jobs.pool.*', { callback: () => router.signal('SIGKILL') });
  await farm.publish({ id: 'a' });
  await router.exited;
  copies.unsubscribe();
  (await plainPull(farm)).term();
  await farm.drained('pool');
  await farm.startRouter();
  await farm.holds(1, DEAD);
  await farm.routed();
  expect((await farm.read(DEAD)).map(({ id, body }) => [id, body.toString()])).toEqual([['a', '{"id":"a"}']]);
  expect([await farm.stateOf('a'), await farm.count('pool')]).toEqual(['dead', 0]);
});

test('a broker restart forwards no finished job again', async () => {
  const { farm, router } = await runningFarm({ routes: poolRoutes(), config: SYNCED });
  const copies = farm.nc.subscribe('render.jobs.pool.*', { callback: () => router.signal('SIGKILL') });
  await farm.publish({ id: 'a' });
  await router.exited;
  copies.unsubscribe();
  await (await plainPull(farm)).ackAck();
  await farm.drained('pool');
  await farm.restartBroker();
  await farm.startRouter();
  await farm.routed();
  expect([await farm.count('pool'), await farm.stateOf('a')]).toEqual([0, 'done']);
});

test('deleting the state bucket routes nothing again', async () => {
  const { farm, router } = await runningFarm({ routes: `${poolRoutes()}duplicate_window: 1s\n` });
  await farm.submit(jobsOf(numbered(20)));
  await farm.routed();
  await router.stop('SIGTERM');
  await farm.jsm.streams.delete('KV_render-state');
  const { id, headers } = (await farm.read('pool'))[0];
  const probe = { 'Nats-Msg-Id': headers.get('Nats-Msg-Id'), 'Render-Job-Id': `${id}-probe` };
  await until(
    'the ids to be forgotten',
    async () => !(await farm.publish('{}', probe, 'render.jobs.pool.low')).duplicate,
  );
  await farm.startRouter();
  await farm.routed();
  expect(tally(await farm.ids('pool'), numbered(20))).toEqual(EXACTLY_ONCE);
});

test('the index is deleted and rebuilt with the same answers, and a router with no folder for it works', async () => {
  const { farm, router } = await poolFarm('retry_delay: 1h');
  await shellWorker(
    farm,
    `case $RENDER_JOB_ID in dead) echo no >&2; exit 65;; retrying) exit 1;; running) ${UNTIL_GO};; esac`,
  );
  const ids = ['done', 'dead', 'retrying', 'running', 'cancelled', 'waiting'];
  await farm.submit(jobsOf(ids));
  await until('the long job', async () => (await farm.why('running')).host && (await farm.count(DEAD)));
  await farm.cli(['cancel', 'cancelled']);
  const records = () => Promise.all(ids.map(async (id) => ({ ...(await farm.why(id)), waitingFor: undefined })));
  const before = await records();
  expect(before.map(({ state }) => state)).toEqual(ids);
  expect(before[1].attempts).toMatchObject([{ attempt: 1, outcome: 'failed', exitCode: 65, output: 'no\n' }]);
  await router.stop('SIGTERM');
  expect(await records(), 'with no router').toEqual(before);
  expect(readdirSync(farm.path('cache/index'))).toContain('render-1.sqlite');
  rmSync(farm.path('cache'), { recursive: true });
  const next = await farm.startRouter();
  expect(await records(), 'rebuilt').toEqual(before);
  await next.stop('SIGTERM');
  writeFileSync(farm.path('file'), '');
  const last = await farm.startRouter('--cache-dir', farm.path('file'));
  expect(await records(), 'in memory').toEqual(before);
  await last.printed(/kept in memory/);
});

test('an open job keeps its record past the history, and an ended one does not', async () => {
  const { farm } = await runningFarm({ routes: `${poolRoutes()}history: 1s\n` });
  await farm.submit(jobsOf(['ended', 'open']));
  await (await plainPull(farm)).ackAck();
  await expect.poll(() => farm.stateOf('ended'), { timeout: 30_000 }).toBe('unknown');
  expect(await farm.why('open')).toMatchObject({ state: 'waiting', route: 'all', revision: 1 });
});

test('a job that has ended runs again when it is sent again, and an open one is a duplicate', async () => {
  const { farm, router } = await poolFarm();
  const frames = jobsOf(numbered(24));
  await farm.submit([{ id: 'cancelled' }]);
  await farm.cli(['cancel', 'cancelled']);
  expect((await farm.submit([{ id: 'cancelled' }], '--json')).json.duplicate).toBe(false);
  const rushed = await farm.submit([{ id: 'cancelled' }], '--json', '--priority', 'high', '-H', 'traceparent:00-1');
  expect(rushed.json).toMatchObject({
    duplicate: true,
    state: 'waiting',
    priority: 'normal',
    warning: expect.stringMatching(/priority was not changed/),
  });
  await shellWorker(farm, 'true');
  for (const round of [1, 2, 3]) {
    expect((await farm.submit([...frames, frames[0]], '--wait')).stdout).toMatch(/25 of 25 jobs done/);
    expect(linesOf(farm, 'runs')).toHaveLength(1 + 24 * round);
  }
  await router.stop('SIGTERM');
  expect(await farm.submit([frames[0]])).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/no router answers to say whether it has ended/),
  });
});

test('under a key a job is stored once, whatever became of it', async () => {
  const { farm } = await poolFarm();
  await shellWorker(farm, 'true');
  await farm.submit([{ frame: 1 }], '--key', 'run-1', '--wait');
  expect((await farm.submit([{ frame: 1 }], '--key', 'run-1', '--json')).json).toMatchObject({
    duplicate: true,
    state: 'done',
  });
  await farm.submit([{ frame: 1 }], '--key', 'run-2', '--wait');
  expect(linesOf(farm, 'runs')).toHaveLength(2);
});

test('a job with no id of its own keeps its id when it runs again', async () => {
  const { farm } = await poolFarm();
  const ids: string[] = [];
  await libraryWorker(farm, ({ id }) => ids.push(id));
  const submitter = await librarySubmitter(farm);
  const first = await submitter.submit({ frame: 1 });
  await submitter.wait([first]);
  expect(await submitter.wait([await submitter.submit({ frame: 1 })])).toMatchObject([{ outcome: 'done' }]);
  expect(ids).toEqual([first.id, first.id]);
});

test('a replay keeps the history, starts at attempt 1, and leaves out a job that was sent again', async () => {
  const { farm } = await poolFarm();
  await shellWorker(farm, '[ -e mended ] || exit 65');
  await farm.submit(jobsOf(['replayed', 'resent']), '--wait');
  writeFileSync(farm.path('mended'), '');
  await farm.submit([{ id: 'resent', mended: true }], '--wait');
  expect((await farm.cli(['dlq', 'replay', '--all', '--dry-run'])).stdout).toMatch(
    /resent would stay: its id has been submitted again/,
  );
  expect((await farm.cli(['dlq', 'replay', '--all'])).stdout).toMatch(
    /1 job replayed[^]*1 letter left out: its id has been submitted again/,
  );
  await expect.poll(() => farm.stateOf('replayed')).toBe('done');
  expect((await farm.why('replayed')).attempts).toMatchObject([
    { attempt: 1, exitCode: 65 },
    { attempt: 1, outcome: 'done' },
  ]);
  expect(linesOf(farm, 'runs')).toEqual(['replayed#1', 'resent#1', 'resent#1', 'replayed#1']);
});

test("a plain client's running job is not said to have been waiting", async () => {
  const { farm } = await poolFarm();
  await farm.publish({ id: 'a' });
  await plainPull(farm);
  expect((await farm.cli(['cancel', 'a'])).stdout).toMatch(/it was running/);
});

test('jobs that are held back for a refusing stream are counted (G10)', async () => {
  const { farm } = await poolFarm();
  await farm.jsm.streams.update('pool', { max_msgs: 2 });
  await farm.submit(jobsOf(numbered(10)));
  const counts = async () => farm.status().then(({ incoming, streams }) => [incoming.waiting, streams[0].waiting]);
  await expect.poll(counts).toEqual([8, 2]);
  await farm.cli(['cancel', 'job-5']);
  await expect.poll(counts).toEqual([7, 2]);
  await farm.jsm.streams.update('pool', { max_msgs: -1 });
  await expect.poll(counts).toEqual([0, 9]);
  expect(await farm.stateOf('job-5')).toBe('cancelled');
});

test('a job behind a consumer that has lost count starts within ten seconds (G10)', async () => {
  const { farm } = await runningFarm({ routes: poolRoutes(), config: SYNCED });
  const take = () =>
    farm.nc.request('$JS.API.CONSUMER.MSG.NEXT.pool.normal', '{"batch":1,"no_wait":true}', {
      noMux: true,
      timeout: 1000,
    });
  // A look at the consumer between a deletion and its effect has that job taken off the count twice.
  const hasLostCount = async () => {
    await farm.jsm.streams.purge('pool');
    await farm.publishMany(50, () => ({}));
    await farm.routed();
    const deleteAndLook = ({ seq }) => [
      farm.jsm.streams.deleteMessage('pool', seq, false),
      farm.jsm.consumers.info('pool', 'normal'),
    ];
    await Promise.all((await farm.read('pool')).flatMap(deleteAndLook));
    await farm.publish({ id: 'later' });
    await farm.routed();
    return (await farm.jsm.consumers.info('pool', 'normal')).num_pending === 0;
  };
  await until('the consumer to lose count', hasLostCount);
  expect(await until('the job', async () => (await take()).headers?.get('Render-Job-Id'), 10_000)).toBe('later');
});

test('a slow node that misses a roll call is still running its job', async () => {
  const { farm } = await poolFarm();
  const worker = await shellWorker(farm, UNTIL_GO);
  await farm.publish({ id: 'a' });
  await until('its start', async () => (await farm.why('a')).host);
  worker.signal('SIGSTOP');
  expect(await farm.stateOf('a')).toBe('running');
});

test('a hundred waiters cost the lead nothing that shows', async () => {
  const { farm, router } = await poolFarm();
  await farm.publishMany(30_000, () => ({ priority: 'low', pad: 'x'.repeat(300) }));
  const submitter = await librarySubmitter(farm);
  const receipts = await submitter.submitAll(jobsOf(numbered(100)));
  await farm.publishMany(30_000, () => ({ priority: 'low', pad: 'x'.repeat(300) }));
  await farm.routed();
  await farm.why('job-0');
  let reads = 0;
  const spy = farm.nc.subscribe('$JS.API.DIRECT.GET.*', { callback: () => reads++ });
  let questions = 0;
  farm.nc.subscribe('render.ask.ends', { callback: () => questions++ });
  const ends = Promise.all(receipts.map((receipt) => submitter.wait([receipt])));
  await until('two rounds of questions', () => questions >= 200);
  spy.unsubscribe();
  expect(reads).toBeLessThan(50);
  for (let job = 0; job < 100; job++) (await plainPull(farm)).ack();
  expect((await ends).flat().filter(({ outcome }) => outcome === 'done')).toHaveLength(100);
  expect(router.output).not.toMatch(/Lost the broker/);
});

test('a recreated consumer keeps a pause, and the delay of a retry', async () => {
  const farm = await openFarm({ routes: poolRoutes('retry_delay: 1h') });
  await farm.startRouter();
  await shellWorker(farm, '[ $RENDER_JOB_ID = later ]');
  await farm.publish({ id: 'failing' });
  await until('its failure', async () => (await farm.why('failing')).waitingFor?.includes('retry'));
  await farm.cli(['pause', 'pool']);
  await farm.jsm.consumers.delete('pool', 'normal');
  expect((await until('the consumer', () => farm.jsm.consumers.info('pool', 'normal'))).paused).toBe(true);
  await farm.cli(['resume', 'pool']);
  await farm.publish({ id: 'later' });
  expect(await untilLines(farm, 'runs', 2)).toEqual(['failing#1', 'later#1']);
});
