import { chmodSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { expect, test } from 'vitest';
import { DEAD, type TestFarm } from '../support/farm.ts';
import { runningFarm } from '../support/fixture.ts';
import { until } from '../support/process.ts';
import {
  library,
  libraryWorker,
  linesOf,
  plainPull,
  poolFarm,
  poolRoutes,
  shellWorker,
  UNTIL_GO,
  untilLines,
} from '../support/workers.ts';

async function onlyLetter(farm: TestFarm) {
  await farm.holds(1, DEAD);
  await farm.drained('pool');
  const letters = await farm.read(DEAD);
  expect(letters).toHaveLength(1);
  const [{ headers, body }] = letters;
  return {
    body: body.toString(),
    ...Object.fromEntries(headers.keys().map((key) => [key.replace('Render-', ''), headers.get(key)])),
  } as Record<string, string>;
}

test('exit 65 is dead-lettered at once, with all that is known', async () => {
  const { farm } = await poolFarm();
  const events = await farm.events();
  await shellWorker(farm, 'seq 5000 >&2; echo "bad scène" >&2; exit 65');
  await farm.publish('{"id":"a", "seed":9223372036854775807}', { 'X-Show': 'orchard' });
  const letter = await onlyLetter(farm);
  expect(letter).toMatchObject({
    body: '{"id":"a", "seed":9223372036854775807}',
    'Job-Id': 'a',
    Reason: 'failed',
    From: 'pool',
    Host: hostname(),
    Attempts: '1',
    'Exit-Code': '65',
    'X-Show': 'orchard',
  });
  expect(JSON.parse(letter.Stderr)).toMatch(/^[^]{1900,2000}\n5000\nbad scène\n$/);
  await expect.poll(() => events).toMatchObject([{ id: 'a', outcome: 'failed', stream: 'pool' }]);
});

test('other failures are retried with a growing delay, up to attempts', async () => {
  const { farm } = await poolFarm('retry_delay: 300ms');
  await shellWorker(farm, 'kill -SEGV $$');
  await farm.publish({ id: 'a' });
  const letter = await onlyLetter(farm);
  expect(letter).toMatchObject({ Reason: 'attempts-exhausted', Attempts: '3', Signal: 'SIGSEGV' });
  expect(linesOf(farm, 'runs')).toEqual(['a#1', 'a#2', 'a#3']);
  const [first, second, third] = JSON.parse(letter.History).map((line: string) => Date.parse(line.split(' ')[0]));
  expect(second - first).toBeGreaterThanOrEqual(300);
  expect(third - second).toBeGreaterThanOrEqual(600);
});

test("the library's permanent error reaches the dead letters after a router's absence, with no second run", async () => {
  const { farm, router } = await poolFarm('lease: 500ms');
  await farm.publish({});
  await farm.routed();
  await router.stop();
  let runs = 0;
  await libraryWorker(farm, () => {
    runs++;
    throw new library.PermanentError('no such scene');
  });
  await farm.holds(1, 'render-notices');
  await farm.startRouter();
  expect([await onlyLetter(farm), runs]).toMatchObject([{ Reason: 'failed', Detail: 'no such scene' }, 1]);
});

test('crashes count as attempts, and the job is dead-lettered with no worker left', async () => {
  const { farm } = await poolFarm('lease: 500ms, attempts: 2');
  await farm.publish({ id: 'poison' });
  for (const attempt of [1, 2]) {
    const worker = await shellWorker(farm, UNTIL_GO);
    await untilLines(farm, 'runs', attempt);
    await worker.stop('SIGKILL');
  }
  expect(await onlyLetter(farm)).toMatchObject({ Reason: 'attempts-exhausted', Attempts: '2' });
});

test.each(['hands it back', 'vanishes'])('a job is exhausted by a plain client that %s', async (how) => {
  const { farm } = await poolFarm('lease: 500ms, attempts: 2');
  await farm.publish({ id: 'a' });
  for (const _ of [1, 2]) {
    const job = await plainPull(farm);
    if (how === 'hands it back') job.nak();
  }
  expect(await onlyLetter(farm)).toMatchObject({ 'Job-Id': 'a', Reason: 'attempts-exhausted' });
});

test('looking for exhausted jobs costs the others no attempt', async () => {
  const { farm } = await poolFarm('lease: 500ms');
  await farm.publish({});
  for (const _ of [1, 2]) await plainPull(farm);
  const nudges = farm.nc.subscribe('$JS.API.CONSUMER.MSG.NEXT.pool.normal', { callback() {} });
  await until('a few looks', () => nudges.getReceived() > 3);
  expect((await plainPull(farm)).info.redeliveryCount).toBe(3);
});

test('an exhausted job is found even when its advisory is lost', async () => {
  const { farm, router } = await poolFarm('lease: 500ms, attempts: 1');
  await farm.publish({ id: 'a' });
  await farm.routed();
  await router.stop();
  await plainPull(farm);
  await farm.holds(1, 'render-notices');
  await farm.jsm.streams.purge('render-notices');
  await farm.startRouter();
  expect(await onlyLetter(farm)).toMatchObject({ Reason: 'attempts-exhausted' });
});

test("a plain client's term() is dead-lettered from the history", async () => {
  const { farm } = await poolFarm();
  await farm.publishMany(300, (index) => ({ id: `job-${index}`, priority: index === 200 ? 'normal' : 'low' }));
  (await plainPull(farm)).term('bad scene');
  await farm.holds(1, DEAD);
  const [{ id, body, headers }] = await farm.read(DEAD);
  expect([id, JSON.parse(body.toString()).id, headers.get('Render-Detail')]).toEqual([
    'job-200',
    'job-200',
    expect.stringContaining('bad scene'),
  ]);
});

test('a term() past the history is recorded as lost', async () => {
  const { farm } = await runningFarm({ routes: `${poolRoutes()}history: 1s` });
  await farm.publish({ id: 'a' });
  await farm.drained('render-incoming');
  (await plainPull(farm)).term();
  expect(await onlyLetter(farm)).toMatchObject({ Reason: 'failed', Lost: 'true', body: '' });
});

test('ttl expires waiting and abandoned jobs with no worker, and never a running one', async () => {
  const { farm } = await poolFarm('ttl: 1500ms, lease: 2s');
  await shellWorker(farm, UNTIL_GO);
  await farm.publish({ id: 'running', priority: 'high' });
  await untilLines(farm, 'runs', 1);
  await farm.publish({ id: 'abandoned' });
  await plainPull(farm);
  await farm.publishMany(100, () => ({ priority: 'high' }));
  await farm.holds(101, DEAD);
  await expect.poll(() => farm.ids('pool')).toEqual(['running']);
  expect(new Set((await farm.read(DEAD)).map(({ subject }) => subject))).toEqual(new Set(['render.dead.expired']));
  await expect.poll(async () => (await farm.jsm.consumers.info('pool', 'low')).paused).toBeFalsy();
});

test('thousands of jobs awaiting a retry do not block fresh ones', async () => {
  const { farm } = await poolFarm('retry_delay: 1h');
  await farm.publishMany(6000, (index) => ({ fails: index % 2 === 0 }));
  await libraryWorker(farm, (job) => (job.json<any>().fails ? Promise.reject(new Error('later')) : undefined), {
    concurrency: 4,
  });
  await expect
    .poll(async () => (await farm.status()).streams[0], { timeout: 60_000 })
    .toMatchObject({ waiting: 0, running: 0, retrying: 3000 });
  expect(await farm.count('pool')).toBe(3000);
});

test('a machine that fails every job backs off', async () => {
  const { farm } = await poolFarm('attempts: 1');
  await farm.publishMany(200, () => ({}));
  const worker = await shellWorker(farm, 'exit 1');
  await worker.printed(/takes no job for 2s/);
  expect(linesOf(farm, 'runs')).toHaveLength(7);
});

test('a machine in doubt tries again beside a long job', async () => {
  const { farm } = await poolFarm('attempts: 1');
  await shellWorker(farm, `case $RENDER_JOB_ID in long) ${UNTIL_GO};; bad) exit 1;; esac`, '--concurrency', '8');
  for (const id of ['long', ...Array(5).fill('bad')]) await farm.publish({ id });
  await farm.holds(5, DEAD);
  await farm.publish({ id: 'good' });
  expect((await untilLines(farm, 'runs', 7)).at(-1)).toBe('good#1');
});

test("workers drain a stream while the broker's storage is full", async () => {
  const { farm } = await runningFarm({ routes: poolRoutes(), config: 'jetstream { max_file_store: 2MB }' });
  await farm.publishMany(5, () => '{}'.padEnd(1000));
  await farm.routed();
  await until('a refusal', () =>
    farm.publish('{}'.padEnd(500_000), undefined, 'render.dead.failed').then(
      () => false,
      () => true,
    ),
  );
  await shellWorker(farm, 'sleep 0.4');
  await farm.drained('pool');
  expect(linesOf(farm, 'runs')).toHaveLength(5);
});

test('a job that was queued anew is still exhausted with no worker left', async () => {
  const { farm } = await poolFarm('attempts: 2, retry_delay: 0s, lease: 500ms');
  await farm.publish({ id: 'a' });
  const first = await shellWorker(farm, `[ $RENDER_ATTEMPT != 1 ] || exit 1; ${UNTIL_GO}`);
  await untilLines(farm, 'runs', 2);
  first.signal('SIGTERM');
  await first.printed(/Finishing/);
  await first.stop('SIGTERM');
  const second = await shellWorker(farm, UNTIL_GO);
  expect(await untilLines(farm, 'runs', 3)).toEqual(['a#1', 'a#2', 'a#2']);
  await second.stop('SIGKILL');
  expect(await onlyLetter(farm)).toMatchObject({ Reason: 'attempts-exhausted', Attempts: '2' });
});

test('a job that a client ended with term() never passes for done', async () => {
  const { farm, router } = await poolFarm();
  await farm.publish({ id: 'a' });
  await farm.routed();
  await router.stop('SIGTERM');
  (await plainPull(farm)).term();
  await farm.holds(1, 'render-notices');
  expect((await farm.why('a')).state).toBe('dead');
});

test('a command that cannot be started costs no attempt', async () => {
  const { farm } = await poolFarm('attempts: 1');
  expect(await farm.cli(['work', 'pool', '--', 'no-such-renderer'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('not found'),
  });
  writeFileSync(farm.path('render'), '#!/no/such/shell\n');
  chmodSync(farm.path('render'), 0o755);
  const worker = farm.spawn('work', 'pool', '--', './render');
  await farm.publish({ id: 'a' });
  await worker.printed(/Handed a back[^]*Handed a back/);
  writeFileSync(farm.path('render'), '#!/bin/sh\necho $RENDER_ATTEMPT >> runs\n');
  await untilLines(farm, 'runs', 1);
  await farm.drained('pool');
  expect([linesOf(farm, 'runs'), await farm.count(DEAD)]).toEqual([['1'], 0]);
});

test('the first SIGTERM lets running jobs finish, and takes no more', async () => {
  const { farm } = await poolFarm();
  await farm.publishMany(2, (index) => ({ id: `job-${index}` }));
  const worker = await shellWorker(farm, UNTIL_GO);
  await untilLines(farm, 'runs', 1);
  worker.signal('SIGTERM');
  await worker.printed(/Finishing the running jobs/);
  writeFileSync(farm.path('go'), '');
  expect([await worker.exited, await farm.ids('pool')]).toEqual([0, ['job-1']]);
});

test('a second SIGTERM hands jobs back, more often than they have attempts', async () => {
  const { farm } = await poolFarm('attempts: 2');
  await farm.publish({ id: 'a' });
  for (const round of [1, 2, 3]) {
    const worker = await shellWorker(farm, `trap 'exit 0' TERM; ${UNTIL_GO}`);
    await untilLines(farm, 'runs', round);
    worker.signal('SIGTERM');
    await worker.printed(/Finishing/);
    expect(await worker.stop('SIGTERM')).toBe(0);
  }
  await shellWorker(farm, 'true');
  await untilLines(farm, 'runs', 4);
  await farm.drained('pool');
  expect([linesOf(farm, 'runs'), await farm.count(DEAD)]).toEqual([Array(4).fill('a#1'), 0]);
});

test('a failed job waits in its stream while the dead-letter stream refuses it', async () => {
  const { farm, router } = await poolFarm();
  await farm.jsm.streams.update(DEAD, { max_bytes: 1 });
  await shellWorker(farm, 'exit 65');
  await farm.publish({ id: 'a' });
  await router.printed(/render-dead-letter refuses jobs/);
  expect(await farm.count('pool')).toBe(1);
  await farm.jsm.streams.update(DEAD, { max_bytes: -1 });
  await until('the letter', () => farm.count(DEAD));
  expect([await onlyLetter(farm), linesOf(farm, 'runs')]).toMatchObject([{ Reason: 'failed' }, ['a#1']]);
});
