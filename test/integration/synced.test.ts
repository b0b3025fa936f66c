import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { SYNCED } from '../support/farm.ts';
import { EXACTLY_ONCE, numbered, runningFarm, tally } from '../support/fixture.ts';
import { Process, until } from '../support/process.ts';
import { tool } from '../support/tools.ts';
import { libraryOperator, librarySubmitter, libraryWorker, plainPull, poolRoutes } from '../support/workers.ts';

const syncedFarm = (settings = '') => runningFarm({ config: SYNCED, routes: poolRoutes(settings) });
const jobsOf = (ids: string[]) => ids.map((id) => ({ id }));

/** The confirmations in a trace, and those that were sent while their stream had a write that was not synced. */
function confirmationsIn(trace: string) {
  const [unsynced, syncing] = [new Set<string>(), new Map<string, string>()];
  const found = { all: 0, early: 0 };
  for (const line of trace.split('\n')) {
    const [thread, call] = line.split(/[ (]+/);
    const stream = /streams\/([\w-]+)\/msgs\/\d+\.blk/.exec(line)?.[1];
    if (stream && call.includes('sync')) syncing.set(thread, stream);
    else if (stream) unsynced.add(stream);
    if (syncing.has(thread) && line.endsWith('= 0')) {
      unsynced.delete(syncing.get(thread)!);
      syncing.delete(thread);
    }
    for (const [, confirmed] of line.matchAll(/\\n\{\\"stream\\":\\"(render-incoming|pool)\\",\\"seq\\"/g)) {
      found.all++;
      found.early += Number(unsynced.has(confirmed));
    }
  }
  return found;
}

test.skipIf(!tool('strace')).each([
  ['no confirmation comes before its sync', SYNCED, false],
  ['the same trace shows those of a broker that does not sync', '', true],
])('%s', async (_, config, isEarly) => {
  const { farm } = await runningFarm({ config, routes: poolRoutes() });
  const submitter = await librarySubmitter(farm);
  const calls = 'trace=write,writev,pwrite64,fsync,fdatasync';
  const tracer = farm.own(
    new Process('strace', [
      '-fy',
      '-s',
      '300',
      '-e',
      calls,
      '-o',
      farm.path('trace'),
      '-p',
      String(farm.server.process.child.pid),
    ]),
  );
  await tracer.printed(/attached/);
  for (const [round, size] of [1, 200, 1, 250, 30, 1].entries()) {
    await submitter.submitAll(jobsOf(numbered(size, `${round}-`)));
    await farm.routed();
  }
  await tracer.stop('SIGINT');

  const { all, early } = confirmationsIn(readFileSync(farm.path('trace'), 'utf8'));
  expect([all >= 12, early > 0]).toEqual([true, isEarly]);
});

test('a batch with known jobs names each duplicate, and keeps the order of the others', async () => {
  const { farm } = await syncedFarm();
  const submitter = await librarySubmitter(farm);
  const known = ['job-7', 'job-1500'];
  await submitter.submitAll(jobsOf(known));
  const receipts: any[] = await submitter.submitAll(jobsOf(numbered(4000)));
  await farm.routed();

  expect(receipts.filter(({ duplicate }) => duplicate).map(({ id }) => id)).toEqual(known);
  const accepted = await farm.read('render-incoming');
  expect(receipts.filter(({ id, seq }) => JSON.parse(accepted[seq - 1].body.toString()).id !== id)).toEqual([]);
  const routed = await farm.read('pool');
  expect(routed.map(({ id }) => id)).toEqual([...known, ...numbered(4000).filter((id) => !known.includes(id))]);
  for (const stored of [accepted, routed])
    expect(stored.filter(({ headers }) => headers.has('Nats-Batch-Id')).length).toBeGreaterThan(500);
});

test('batches are stored once and in order through kills of the broker and the router', async () => {
  const { farm, router } = await syncedFarm();
  const submitter = await librarySubmitter(farm);
  const submitting = submitter.submitAll(jobsOf(numbered(30_000)));
  await farm.holds(3000, 'pool');
  await farm.restartBroker('SIGKILL');
  await farm.holds(12_000, 'pool');
  await router.stop();
  await farm.startRouter();

  expect((await submitting).filter((receipt) => receipt instanceof Error || receipt.duplicate)).toEqual([]);
  await farm.routed();
  expect(await farm.ids('pool')).toEqual(numbered(30_000));
});

test('a job at the limit of size, and a stream that is nearly full, do not spoil a batch', async () => {
  const { farm, router } = await syncedFarm();
  await router.stop('SIGTERM');
  await farm.jsm.streams.update('pool', { max_msgs: 150 });
  await farm.publishMany(200, (index) =>
    JSON.stringify({ id: `job-${index}` }).padEnd(index === 60 ? 1024 * 1024 - 110 : 0),
  );
  await farm.startRouter();
  await farm.holds(150, 'pool');
  await farm.jsm.streams.update('pool', { max_msgs: -1 });
  await farm.routed();
  expect(await farm.ids('pool')).toEqual(numbered(200));
});

test("a worker's purge of its finished jobs spares one that another client runs", async () => {
  const { farm } = await syncedFarm('lease: 5m');
  const submitter = await librarySubmitter(farm);
  const purges = farm.nc.subscribe('$JS.API.STREAM.PURGE.pool', { callback() {} });
  await submitter.submitAll(jobsOf(['long', ...numbered(1000)]));
  const long = await plainPull(farm);
  const ran: string[] = [];
  await libraryWorker(farm, ({ id }) => void ran.push(id), { concurrency: 32 });
  await until('the short jobs to end', async () => ran.length === 1000 && (await farm.count('pool')) <= 1);
  expect([await farm.ids('pool'), purges.getReceived()]).toEqual([['long'], 0]);

  await long.ackAck();
  const ends = await submitter.wait(await submitter.submitAll(jobsOf(numbered(5000, 'later-'))));
  await farm.drained('pool');
  expect([ends.filter(({ outcome }) => outcome !== 'done'), purges.getReceived() > 0]).toEqual([[], true]);
  expect(tally(ran, [...numbered(1000), ...numbered(5000, 'later-')])).toEqual(EXACTLY_ONCE);
});

test('workers that are quicker than the broker takes their acks run no job twice', async () => {
  const { farm } = await syncedFarm('lease: 3s');
  const submitter = await librarySubmitter(farm);
  await submitter.submitAll(jobsOf(numbered(25_000)));
  await farm.routed();
  const ran: string[] = [];
  await Promise.all([1, 2].map(() => libraryWorker(farm, ({ id }) => void ran.push(id), { concurrency: 128 })));
  await farm.drained('pool');
  expect(tally(ran, numbered(25_000))).toEqual(EXACTLY_ONCE);
});

test('a control removes the oldest jobs together, and no job that lies among them', async () => {
  const { farm } = await syncedFarm();
  await (await librarySubmitter(farm)).submitAll(numbered(300).map((id, frame) => ({ id, frame })));
  const operator = await libraryOperator(farm);
  await operator.cancel({ where: 'frame < 100 AND frame <> 50' });
  await operator.hold({ where: 'frame < 200 AND frame <> 150' });
  const waiting = (await farm.read('pool')).filter(({ subject }) => subject.endsWith('.normal'));
  expect([waiting.map(({ id }) => id), await farm.count('pool')]).toEqual([
    ['job-150', ...numbered(300).slice(200)],
    201,
  ]);
});
