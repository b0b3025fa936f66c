import { writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { DEAD } from '../support/farm.ts';
import { numbered, runningFarm } from '../support/fixture.ts';
import { slowLink } from '../support/link.ts';
import { CLI, Process, until } from '../support/process.ts';
import { libraryWorker, linesOf, poolFarm, poolRoutes, shellWorker, untilLines } from '../support/workers.ts';

const jobsOf = (count: number) => numbered(count).map((id) => ({ id }));
const fail = () => Promise.reject(new Error('no driver'));

test('beside a slow healthy host, a sick one kills no job, and is benched', async () => {
  const { farm } = await poolFarm('attempts: 2, retry_delay: 10ms');
  const failed: string[] = [];
  await libraryWorker(farm, () => sleep(400), { host: 'well' });
  await libraryWorker(farm, ({ id }) => (failed.push(id), fail()), { host: 'sick', concurrency: 2 });
  expect((await farm.submit(jobsOf(20), '--wait')).stdout).toMatch(/20 of 20 jobs done/);
  expect(failed).toEqual([...new Set(failed)]);
  expect((await farm.status()).alarms).toMatchObject([
    { alarm: 'sick-worker', message: expect.stringMatching(/sick.*no driver/) },
  ]);
});

test('a benched host is tried again, and its alarm clears once it is mended', async () => {
  const { farm } = await poolFarm('retry_delay: 10ms');
  let isBroken = true;
  await libraryWorker(farm, () => sleep(300), { host: 'well' });
  await libraryWorker(farm, () => isBroken && fail(), { host: 'sick' });
  await farm.submit(jobsOf(200));
  await expect.poll(() => farm.alarms()).toContain('sick-worker');
  isBroken = false;
  await expect.poll(() => farm.alarms()).toEqual([]);
  expect(await farm.count(DEAD)).toBe(0);
});

test.for([['a'], ['a', 'b']])('a job that fails everywhere still ends, on the hosts %s %s', async (hosts) => {
  const { farm } = await poolFarm('attempts: 3, retry_delay: 10ms');
  for (const host of hosts) await libraryWorker(farm, fail, { host });
  await farm.submit([{ id: 'bad' }], '--wait');
  const { state, attempts } = await farm.why('bad');
  expect([state, attempts.length, new Set(attempts.map(({ host }) => host)).size]).toEqual(['dead', 3, hosts.length]);
});

test('a retry that waits for another host runs here once that host has left', async () => {
  const { farm } = await poolFarm('retry_delay: 10ms');
  const busy = await libraryWorker(farm, ({ signal }) => sleep(60_000, undefined, { signal }), { host: 'busy' });
  await farm.publish({ id: 'long' });
  await until('its start', async () => (await farm.why('long')).host);
  const offers = farm.nc.subscribe('render.offers.pool', { callback() {} });
  await libraryWorker(farm, ({ id, attempt }) => id === 'flaky' && attempt === 1 && fail(), { host: 'flaky' });
  await farm.publish({ id: 'flaky' });
  await until('an offer', () => offers.getReceived() > 2);
  await busy.close({ handBack: true });
  await expect.poll(() => farm.why('flaky')).toMatchObject({ state: 'done', attempt: 2 });
});

test('broker stalls cost no job an attempt (G11)', async () => {
  const { farm } = await poolFarm('attempts: 1, lease: 3s');
  const ran: string[] = [];
  let stalls = 0;
  const stall = () => {
    farm.server.process.signal('SIGSTOP');
    setTimeout(() => farm.server.process.signal('SIGCONT'), 1200);
  };
  await farm.submit(jobsOf(40));
  await libraryWorker(farm, ({ id }) => ran.push(id) % 8 === 0 && stalls++ < 4 && stall());
  await farm.drained('pool');
  expect([ran, await farm.count(DEAD)]).toEqual([numbered(40), 0]);
});

test('a worker 600 ms away runs each job at its first attempt', async () => {
  const { farm } = await poolFarm('attempts: 1');
  const link = await slowLink(farm.server.port, 300);
  onTestFinished(link.close);
  await farm.submit(jobsOf(3));
  await shellWorker(farm, 'true', '--server', link.url, '--concurrency', '3');
  await farm.drained('pool');
  expect(linesOf(farm, 'runs').sort()).toEqual(['job-0#1', 'job-1#1', 'job-2#1']);
});

test.for([
  ['large jobs at high concurrency', 'max_pending: 16MB', 900_000],
  ['a low max_request_batch', 'jetstream { limits { max_request_batch: 256 } }', 10],
] as const)('%s do not stop a worker', async ([, config, bytes]) => {
  const { farm } = await runningFarm({ routes: poolRoutes('attempts: 1'), config });
  await farm.publishMany(150, () => ({ pad: 'x'.repeat(bytes) }));
  await farm.routed();
  let ran = 0;
  await libraryWorker(farm, () => ran++, { concurrency: 512 });
  await expect.poll(() => ran).toBe(150);
});

test.for([2, -2])("a retry's delay does not depend on a clock that is %d hours out", async (hours) => {
  const { farm } = await poolFarm('retry_delay: 1s, attempts: 2, ttl: 1h');
  writeFileSync(farm.path('skew.cjs'), `const { now } = Date; Date.now = () => now() + ${hours * 3_600_000};`);
  const env = { NATS_URL: farm.url, NODE_OPTIONS: `--require ${farm.path('skew.cjs')}` };
  const skewed = farm.own(new Process(process.execPath, [CLI, 'work', 'pool', '--', 'false'], { env }));
  await farm.publish({ id: 'a' });
  await skewed.printed(/will be retried/);
  await skewed.stop('SIGTERM');
  const { attempts, waitingFor } = await farm.why('a');
  expect(Math.abs(Date.parse(attempts[0].startedAt) - Date.now())).toBeLessThan(60_000);
  expect(waitingFor).not.toMatch(/due in \d+[hm]/);
  await shellWorker(farm, 'true');
  expect(await untilLines(farm, 'runs', 1)).toEqual(['a#2']);
});

test('a job wakes few workers of a large idle pool, and a burst reaches them all', async () => {
  const { farm } = await poolFarm();
  const { promise: go, resolve } = Promise.withResolvers<void>();
  let running = 0;
  await Promise.all(
    numbered(20).map(() => libraryWorker(farm, ({ id }) => (id === 'burst' ? (running++, go) : undefined))),
  );
  const pulls = farm.nc.subscribe('$JS.API.CONSUMER.MSG.NEXT.pool.high', { callback() {} });
  const done = farm.nc.subscribe('render.events.pool.done', { callback() {} });
  const start = performance.now();
  for (let job = 1; job <= 30; job++) {
    await farm.publish({});
    await until('its end', () => done.getReceived() === job);
  }
  const looksByTheClock = (20 * (performance.now() - start)) / 1000;
  expect((pulls.getReceived() - looksByTheClock) / 30).toBeLessThan(6);
  await farm.publishMany(20, () => ({ id: 'burst' }));
  await expect.poll(() => running).toBe(20);
  resolve();
});

test('the documented pull needs a subscription of its own, where replies are routed by subject as in nats-py', async () => {
  const { farm } = await poolFarm();
  await farm.submit(jobsOf(2));
  await farm.routed();
  const [subject, pull] = ['$JS.API.CONSUMER.MSG.NEXT.pool.normal', '{"batch":1,"no_wait":true}'];
  await expect(farm.nc.request(subject, pull, { timeout: 500 })).rejects.toThrow(/TIMEOUT/);
  const replies = farm.nc.subscribe('_INBOX.own', { max: 1 });
  farm.nc.publish(subject, pull, { reply: '_INBOX.own' });
  expect((await Array.fromAsync(replies))[0].headers!.get('Render-Job-Id')).toBe('job-1');
});
