import { expect, test } from 'vitest';
import { DEAD, type TestFarm } from '../support/farm.ts';
import { EXACTLY_ONCE, numbered, runningFarm, tally } from '../support/fixture.ts';
import { until } from '../support/process.ts';
import {
  library,
  libraryOperator,
  libraryWorker,
  linesOf,
  plainPull,
  poolFarm,
  shellWorker,
  UNTIL_GO,
  untilLines,
} from '../support/workers.ts';

const frame = (index: number) => ({ id: `job-${index}`, shot: `sh0${1 + (index % 3)}0`, frame: index, host: 'desk' });
const ids = async (farm: TestFarm, ...flags: string[]) =>
  (await farm.cli(['jobs', ...flags])).stdout
    .split('\n')
    .filter(Boolean)
    .map((line) => line.split('\t')[0]);

test('a selector reads any key of the body with no set-up, and the record comes first', async () => {
  const { farm } = await poolFarm();
  await farm.publishMany(9, frame);
  await farm.publish({ id: 'quoted', shot: ' sh010 ', frame: '7' });

  expect(await ids(farm, '--where', "shot = 'sh010'")).toEqual(['quoted', 'job-6', 'job-3', 'job-0']);
  expect(await ids(farm, '--where', 'frame >= 7', '--state', 'Waiting,not-routed')).toEqual([
    'quoted',
    'job-8',
    'job-7',
  ]);
  expect(await ids(farm, '--where', "host = 'desk'")).toEqual([]);
  expect(await ids(farm, '--where', "body.host = 'desk'", '--limit', '2')).toEqual(['job-8', 'job-7']);
  expect(await ids(farm, 'job-1', 'job-2', '--since', '1h', '--stream', 'pool')).toEqual(['job-2', 'job-1']);
  expect(await farm.cli(['jobs', '--where', "shott = 'sh010'"])).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/"shott".*"shot"/),
  });
  expect(await farm.cli(['hold'])).toMatchObject({ code: 2, stderr: expect.stringContaining('Say which jobs') });
  expect(await farm.cli(['hold', '--all'])).toMatchObject({ code: 2, stderr: expect.stringContaining('--yes') });
});

test('a listing has every job once over its pages', async () => {
  const { farm } = await poolFarm();
  await farm.publishMany(2500, frame);
  expect(await ids(farm)).toEqual(numbered(2500).toReversed());
  expect(await ids(farm, '--where', "shot = 'sh020'")).toHaveLength(833);
});

test('a held job raises no alarm, keeps its priority, and starts only when released', async () => {
  const { farm } = await poolFarm('alarms: { no-workers: 0s, depth: 1, oldest: 1s }');
  await farm.publishMany(3, (index) => ({ ...frame(index), priority: index === 2 ? 'high' : 'low' }));
  expect((await farm.cli(['hold', '--all', '--dry-run'])).stdout).toBe('3 of 3 jobs would be held.\n');
  expect(await farm.stateOf('job-0')).toBe('waiting');
  expect((await farm.cli(['hold', '--all', '--yes'])).stdout).toBe('3 of 3 jobs held.\n');
  expect((await farm.cli(['hold', '--all', '--yes'])).stdout).toBe('0 of 3 jobs held; 3 already held.\n');
  await expect.poll(() => farm.status()).toMatchObject({ alarms: [], streams: [{ held: 3, waiting: 0 }] });

  await shellWorker(farm, 'true');
  await farm.submit([{ id: 'later' }], '--wait');
  await farm.cli(['pause', 'pool']);
  await farm.cli(['release', '--state', 'held']);
  await farm.cli(['resume', 'pool']);
  expect(await untilLines(farm, 'runs', 4)).toEqual(['later#1', 'job-2#1', 'job-0#1', 'job-1#1']);
});

test('no job that hold has stopped starts, beside busy workers and through a killed router', async () => {
  const { farm, router } = await poolFarm();
  await farm.publishMany(12_000, frame);
  await farm.routed();
  const ran: string[] = [];
  await libraryWorker(farm, ({ id }) => (ran.push(id), new Promise((done) => setTimeout(done, 10))), {
    concurrency: 4,
  });
  const first = farm.spawn('hold', '--all', '--yes');
  await until('some to be held', async () => (await farm.status()).streams[0].held > 0);
  await Promise.all([first.stop(), router.stop()]);
  await farm.startRouter();

  expect((await farm.cli(['hold', '--all', '--yes'])).code).toBe(0);
  await farm.submit([{ id: 'last', priority: 'low' }], '--wait');
  const held = await ids(farm, '--state', 'held');
  expect(held.length).toBeGreaterThan(5000);
  await expect.poll(() => tally([...ran, ...held], [...numbered(12_000), 'last'])).toEqual(EXACTLY_ONCE);
  await expect.poll(() => farm.count('pool')).toBe(held.length);
});

test('a new priority outlasts a retry and a reroute', async () => {
  const routes = (to: string) =>
    `tiers: [cpu]\nfields: { tier: { default: cpu } }\nstreams: { pool: { retry_delay: 1s }, other: }\nroutes: [{ name: all, to: ${to} }]`;
  const { farm } = await runningFarm({ routes: routes('pool') });
  await shellWorker(farm, `${UNTIL_GO}; exit 1`);
  await farm.publish({ id: 'a', priority: 'low' });
  await untilLines(farm, 'runs', 1);
  expect((await farm.cli(['priority', 'HIGH', 'a'])).stdout).toBe('1 of 1 job given that priority.\n');
  await farm.cli(['pause', 'pool']);
  farm.writeRoutes('', farm.path('go'));
  await expect
    .poll(async () => (await farm.read('pool')).map(({ subject }) => subject))
    .toEqual(['render.jobs.pool.high']);

  // With no wait for the new revision.
  farm.writeRoutes(routes('other'));
  const forecast = await farm.cli(['reroute', 'pool', '--dry-run', '--json']);
  expect([forecast.json.moved, await farm.count('other')]).toEqual([{ other: 1 }, 0]);
  expect(forecast.stderr).toContain('pool is paused and other is not');
  expect((await farm.cli(['reroute', 'pool', '--where', "id = 'b'", '--json'])).json.moved).toEqual({});
  await farm.cli(['reroute', 'pool']);
  expect(await farm.why('a')).toMatchObject({ stream: 'other', priority: 'high', attempts: [{ outcome: 'failed' }] });
});

test('retry runs done, cancelled and dead jobs again, once however often it is given', async () => {
  const { farm } = await poolFarm();
  await farm.publish({ id: 'cancelled' });
  await farm.cli(['cancel', '--where', "id = 'cancelled'"]);
  await shellWorker(farm, '[ $RENDER_JOB_ID != dead ] || [ -e go ] || exit 65');
  await farm.submit([{ id: 'done' }, { id: 'dead' }], '--wait');
  expect(await farm.cli(['cancel', 'done'])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('0 of 1 job cancelled; 1 had already ended.'),
  });
  farm.writeRoutes('', farm.path('go'));
  await farm.cli(['pause', 'pool']);

  expect((await farm.cli(['retry', '--all', '--yes', '--json'])).json).toMatchObject({ changed: 3 });
  expect((await farm.cli(['retry', '--all', '--yes', '--json'])).json).toMatchObject({ changed: 0 });
  await farm.cli(['resume', 'pool']);
  expect(await farm.cli(['jobs', '--wait'])).toMatchObject({ code: 0, stdout: '3 of 3 jobs done.\n' });
  expect([linesOf(farm, 'runs').length, await farm.count(DEAD)]).toEqual([5, 0]);
});

test('logs follows a running job through its attempts', async () => {
  const { farm } = await poolFarm('retry_delay: 0s');
  await shellWorker(farm, `echo try $RENDER_ATTEMPT; ${UNTIL_GO}; echo end $RENDER_ATTEMPT; [ $RENDER_ATTEMPT = 2 ]`);
  await farm.publish({ id: 'a' });
  await expect.poll(async () => (await farm.cli(['logs', 'a'])).stdout).toBe('try 1\n');
  const following = farm.spawn('logs', 'a', '--follow');
  await following.printed(/try 1/);
  farm.writeRoutes('', farm.path('go'));
  await following.exited;
  await expect.poll(() => following.stdout).toBe('try 1\nend 1\ntry 2\nend 2\n');
  expect((await farm.cli(['logs', 'a', '--attempt', '1'])).stdout).toBe('try 1\nend 1\n');
});

test('a drained host takes no job, also after its restart, and its pool then has no worker', async () => {
  const { farm } = await poolFarm('alarms: { no-workers: 0s }');
  const worker = await shellWorker(farm, 'true', '--host', 'Node-1');
  await farm.cli(['drain', 'node-1']);
  await worker.stop('SIGTERM');
  await shellWorker(farm, 'true', '--host', 'Node-1');
  await farm.publish({ id: 'a' });
  await expect.poll(() => farm.alarms()).toEqual(['no-workers']);
  expect((await farm.cli(['workers'])).stdout).toMatch(/Node-1 +pool .* drained/);
  expect(linesOf(farm, 'runs')).toEqual([]);
  await farm.cli(['undrain', 'node-1']);
  expect(await untilLines(farm, 'runs', 1)).toEqual(['a#1']);
});

test('dead letters are grouped by cause, whatever their frames and times', async () => {
  const { farm } = await poolFarm();
  await shellWorker(
    farm,
    'n=${RENDER_JOB_ID#job-}; if [ $n -lt 3 ]; then echo "12:0$n:11 Error: missing texture wood.$n.png"; else echo "frame $n: No space left on device" >&2; fi; exit 65',
  );
  await farm.publishMany(5, frame);
  await farm.holds(5, DEAD);
  expect((await farm.cli(['dlq', 'list', '--json'])).json.reasons[0].causes).toMatchObject([
    { count: 3, cause: expect.stringContaining('missing texture') },
    { count: 2, cause: expect.stringContaining('No space left') },
  ]);
  expect((await farm.cli(['dlq', 'list', '--json', '--where', "shot = 'sh010'"])).json.total).toBe(2);
});

const fairRoutes = (settings = 'fair_by: user') =>
  `tiers: [cpu]\nfields: { tier: { default: cpu }, user: { type: string } }\nstreams: { pool: { ${settings} } }\nroutes: [{ name: all, to: pool }]\n`;

test("ten jobs behind another artist's 4,000 are served within the next hundred, by a plain client", async () => {
  const { farm } = await runningFarm({ routes: fairRoutes() });
  await farm.publishMany(4000, (index) => ({ id: `ann-${index}`, user: 'ann' }));
  await farm.publishMany(10, (index) => ({ id: `bo-${index}`, user: 'bo' }));
  await farm.routed();
  await expect
    .poll(async () => [(await farm.jsm.consumers.info('pool', 'normal')).num_pending, await farm.count('pool')])
    .toEqual([16, 4010]);
  const { ahead } = await farm.why('bo-9');

  const served: string[] = [];
  while (served.length < 100) {
    const job = await plainPull(farm);
    served.push(job.json<any>().id);
    job.ack();
  }
  expect(served.filter((id) => id.startsWith('bo'))).toEqual(numbered(10, 'bo-'));
  expect(served.filter((id) => id.startsWith('ann'))).toEqual(numbered(90, 'ann-'));
  expect(Math.abs(ahead - served.indexOf('bo-9'))).toBeLessThanOrEqual(1);
});

test('a lone artist gets the whole pool, priority stays strict, and nothing is lost with no router', async () => {
  const { farm, router } = await runningFarm({ routes: fairRoutes() });
  await farm.publishMany(300, (index) => ({ id: `job-${index}`, user: 'ann', priority: index < 200 ? 'low' : 'high' }));
  await farm.routed();
  const [started, go] = [[] as string[], Promise.withResolvers<void>()];
  await libraryWorker(farm, ({ id }) => (started.push(id), go.promise), { concurrency: 64 });
  await expect.poll(() => started.length).toBe(64);
  expect(started.toSorted()).toEqual(numbered(264).slice(200).toSorted());

  await router.stop();
  go.resolve();
  await farm.startRouter();
  await farm.drained('pool');
  expect(tally(started, numbered(300))).toEqual(EXACTLY_ONCE);
});

test('jobs that wait for their turn all run when their stream is fair no more', async () => {
  const { farm } = await runningFarm({ routes: fairRoutes() });
  await farm.publishMany(200, (index) => ({ id: `job-${index}`, user: `u${index % 3}` }));
  await farm.routed();
  farm.writeRoutes(fairRoutes(''));
  await expect.poll(async () => (await farm.jsm.consumers.info('pool', 'normal')).num_pending).toBe(200);
});

test('promote_after raises a waiting job one step at a time', async () => {
  const { farm } = await poolFarm('promote_after: 1s');
  await farm.publish({ id: 'a', priority: 'low' });
  await expect.poll(async () => (await farm.why('a')).priority).toBe('high');
  const { history, acceptedAt } = await farm.why('a');
  const [first, second] = history.map((line: string) => Date.parse(line.split(' ')[0]));
  expect(Math.min(first - Date.parse(acceptedAt), second - first)).toBeGreaterThanOrEqual(1000);
  expect(await farm.count('pool')).toBe(1);
});

test('the library refuses a misspelt filter, which would select everything', async () => {
  const { farm } = await poolFarm();
  await farm.publishMany(6, frame);
  const operator = await libraryOperator(farm);
  await expect(operator.cancel({ wher: "shot = 'sh010'" } as any)).rejects.toThrow(library.UsageError);
  expect(await operator.hold({ ids: [] })).toMatchObject({ matched: 0 });
  expect(await operator.hold({ where: "shot = 'sh010'" })).toMatchObject({ changed: 2 });
  expect((await operator.groups({}, 'state')).map(({ total }) => total)).toEqual([2, 4]);
});
