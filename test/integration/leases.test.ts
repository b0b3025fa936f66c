import { writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { DEAD, type TestFarm } from '../support/farm.ts';
import { Process, until } from '../support/process.ts';
import { isAlive, LIBRARY, linesOf, poolFarm, shellWorker, UNTIL_GO, untilLines } from '../support/workers.ts';

const WITH_CHILD = `sleep 100 & echo $! >> pids; ${UNTIL_GO}`;

function blockingWorker(farm: TestFarm, blockMs: number) {
  const script = `const { createWorker } = await import(${JSON.stringify(LIBRARY)});
    await createWorker({ stream: 'pool', concurrency: 2, handler({ id }) {
      console.log(id);
      if (id === 'long') Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ${blockMs});
    } });`;
  return farm.own(
    new Process(process.execPath, ['--input-type=module', '-e', script], { env: { NATS_URL: farm.url } }),
  );
}

test('jobs run once while a handler blocks the event loop for many leases', async () => {
  const { farm } = await poolFarm('lease: 1s');
  for (const id of ['long', 'beside']) await farm.publish({ id });
  await farm.routed();
  const blocked = blockingWorker(farm, 4000);
  await until('the job to start', async () => (await farm.why('long')).state === 'running');
  await shellWorker(farm, 'true');
  await farm.drained('pool');
  expect([blocked.stdout, linesOf(farm, 'runs')]).toEqual(['long\nbeside\n', []]);
  expect((await farm.jsm.consumers.info('pool', 'normal')).delivered.consumer_seq).toBe(2);
});

test('timeout also ends the attempt of a handler that blocks', async () => {
  const { farm } = await poolFarm('timeout: 100ms, attempts: 1');
  await farm.publish({ id: 'long' });
  blockingWorker(farm, 80_000);
  await farm.holds(1, DEAD);
  expect((await farm.read(DEAD))[0].headers.get('Render-Detail')).toContain('ran past the timeout');
});

test.each([
  { attempts: 3, lease: '2s', notices: 0 },
  { attempts: 1, lease: '2s', notices: 0 },
  // This lease runs out after the restart, so the router hears of it.
  { attempts: 1, lease: '5s', notices: 1 },
])(
  'with attempts: $attempts and lease: $lease, a job runs once through an outage',
  async ({ attempts, lease, notices }) => {
    const { farm } = await poolFarm(`lease: ${lease}, attempts: ${attempts}`);
    const holder = await shellWorker(farm, UNTIL_GO);
    await farm.publish({ id: 'long' });
    await until('its record', async () => (await farm.why('long')).host);
    await shellWorker(farm, 'true');
    await farm.server.process.stop('SIGTERM');
    await sleep(2500);
    // The holder is the last to come back, so the broker gives up on it first.
    holder.signal('SIGSTOP');
    await farm.server.start();
    await farm.reconnected();
    await until('the lease to run out', async () => {
      const { delivered, num_ack_pending: out } = await farm.jsm.consumers.info('pool', 'normal');
      const reports = await farm.jsm.consumers.info('render-notices', 'reports');
      return delivered.consumer_seq > 1 || (out === 0 && reports.delivered.consumer_seq >= notices);
    });
    holder.signal('SIGCONT');
    await sleep(3000);
    writeFileSync(farm.path('go'), '');
    await holder.printed(/Done with long/);
    await farm.drained('pool');
    expect([linesOf(farm, 'runs'), await farm.count(DEAD)]).toEqual([['long#1'], 0]);
  },
);

test('a job that ends during an outage is acked after it', async () => {
  const { farm } = await poolFarm('lease: 1s');
  const worker = await shellWorker(farm, `${UNTIL_GO}; echo > ended`);
  await farm.publish({ id: 'long' });
  await untilLines(farm, 'runs', 1);
  await farm.server.process.stop('SIGTERM');
  writeFileSync(farm.path('go'), '');
  await farm.server.start();
  await worker.printed(/Done with long/);
  await farm.drained('pool');
  expect(linesOf(farm, 'runs')).toEqual(['long#1']);
});

test('a killed worker leaves no render running, and its job returns as a second attempt', async () => {
  const { farm } = await poolFarm('lease: 1s');
  const doomed = await shellWorker(farm, WITH_CHILD);
  await farm.publish({ id: 'frame' });
  const [pid] = await untilLines(farm, 'pids', 1);
  await shellWorker(farm, 'true');
  await doomed.stop('SIGKILL');
  await expect.poll(() => isAlive(pid)).toBe(false);
  await farm.drained('pool');
  expect(linesOf(farm, 'runs')).toEqual(['frame#1', 'frame#2']);
});

test('a worker that has lost its lease stops the job, and does not ack it', async () => {
  const { farm } = await poolFarm('lease: 1s');
  const frozen = await shellWorker(farm, WITH_CHILD);
  await farm.publish({ id: 'frame' });
  const [pid] = await untilLines(farm, 'pids', 1);
  frozen.signal('SIGSTOP');
  await shellWorker(farm, UNTIL_GO);
  await untilLines(farm, 'runs', 2);
  frozen.signal('SIGCONT');
  await frozen.printed(/Gave up frame/);
  expect([isAlive(pid), await farm.count('pool')]).toEqual([false, 1]);
  writeFileSync(farm.path('go'), '');
  await farm.drained('pool');
});

test('a recreated consumer does not start a running job again', async () => {
  const { farm } = await poolFarm();
  await shellWorker(farm, UNTIL_GO);
  await farm.publish({ id: 'long' });
  await until('its record', async () => (await farm.why('long')).host);
  await shellWorker(farm, 'true');
  await farm.jsm.consumers.delete('pool', 'normal');
  await until(
    'a new delivery',
    async () => (await farm.jsm.consumers.info('pool', 'normal')).delivered.stream_seq === 1,
  );
  await farm.publish({ id: 'next' });
  await untilLines(farm, 'runs', 2);
  writeFileSync(farm.path('go'), '');
  await farm.drained('pool');
  expect(linesOf(farm, 'runs')).toEqual(['long#1', 'next#1']);
});

test('timeout sends TERM to the whole group, and then KILL', async () => {
  const { farm } = await poolFarm('timeout: 500ms, attempts: 1');
  await shellWorker(
    farm,
    `(trap '' TERM; exec sleep 100) & echo $! >> pids; trap 'echo TERM >> signals; exit 0' TERM; wait`,
  );
  await farm.publish({ id: 'stuck' });
  await farm.holds(1, DEAD);
  expect([linesOf(farm, 'signals'), isAlive(linesOf(farm, 'pids')[0])]).toEqual([['TERM'], false]);
  expect((await farm.read(DEAD))[0].headers.get('Render-Detail')).toMatch(/ran past the timeout of 0\.5s/);
});
