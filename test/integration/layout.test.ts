import { existsSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { DEAD, type TestFarm } from '../support/farm.ts';
import { EXACTLY_ONCE, numbered, openFarm, tally } from '../support/fixture.ts';
import { CLI, until } from '../support/process.ts';
import { FIRST_RELEASE } from '../support/release.ts';
import { required } from '../support/tools.ts';
import {
  librarySubmitter,
  libraryWorker,
  linesOf,
  poolFarm,
  shellWorker,
  UNTIL_GO,
  untilLines,
} from '../support/workers.ts';

const hasRelease = required('the first release', existsSync(FIRST_RELEASE.cli));

const routes = (bulkGoesTo: string) => `tiers: [cpu, parked, bulk]
streams: { pool: { retry_delay: 15s }, parked: {}, source: {}, target: {} }
routes:
  - { name: pool, tier: cpu, to: pool }
  - { name: parked, tier: parked, to: parked }
  - { name: bulk, tier: bulk, to: ${bulkGoesTo} }
`;

const BULK = numbered(6000, 'bulk-');
const SCRIPT = `case $RENDER_JOB_ID$RENDER_ATTEMPT in dead*|purged*) exit 65;; retrying1) exit 1;; running*) ${UNTIL_GO};; esac`;
const STATES = {
  done: 'done',
  dead: 'dead',
  purged: 'dead',
  refused: 'dead',
  cancelled: 'cancelled',
  retrying: 'retrying',
  running: 'running',
  waiting: 'waiting',
  parked: 'waiting',
  unrouted: 'not-routed',
};

async function statesOf(farm: TestFarm) {
  const ids = Object.keys(STATES);
  const answers = await Promise.all(ids.map((id) => farm.why(id)));
  return Object.fromEntries(ids.map((id, index) => [id, answers[index].state]));
}

/** A farm that the first release has left with a job in every state, no router, and one worker still running. */
async function farmOfTheFirstRelease() {
  const farm = await openFarm({ routes: routes('source') });
  farm.program = FIRST_RELEASE.cli;
  const router = await farm.startRouter();
  await farm.cli(['pause', 'parked']);
  await farm.publish({ id: 'parked', tier: 'parked' });
  await farm.publish({ id: 'refused', tier: 'tpu' });
  await farm.publishMany(BULK.length, (index) => ({ id: BULK[index], tier: 'bulk' }));
  farm.writeRoutes(routes('target'));
  await router.printed(/revision 2/);

  const worker = await shellWorker(farm, SCRIPT);
  for (const id of ['done', 'dead', 'purged', 'retrying', 'running', 'cancelled', 'waiting'])
    await farm.publish({ id, tier: 'cpu' });
  await farm.holds(3, DEAD);
  await until('the long job', async () => (await farm.why('running')).host);
  await farm.cli(['cancel', 'cancelled']);
  await farm.cli(['dlq', 'purge', 'purged', '--yes']);
  await until('the ledger', async () => (await farm.why('purged')).state === 'dead');

  const copies = farm.nc.subscribe('render.jobs.target.*', {
    callback: () => copies.getReceived() === 2000 && router.signal('SIGKILL'),
  });
  const reroute = farm.spawn('reroute', 'source');
  await router.exited;
  await reroute.stop();
  await farm.publish({ id: 'unrouted', tier: 'parked' });
  expect(await farm.count('source', 'target'), 'some jobs are in both streams').toBeGreaterThan(BULK.length);
  expect(await statesOf(farm)).toEqual(STATES);
  farm.program = CLI;
  return { farm, worker };
}

test.skipIf(!hasRelease)('a farm of layout 1 opens whole, and each open job runs once', async () => {
  const { farm, worker } = await farmOfTheFirstRelease();
  await farm.startRouter();
  await farm.routed();
  await farm.drained('source');
  expect(await statesOf(farm)).toEqual({ ...STATES, unrouted: 'waiting' });
  expect([await farm.why('bulk-0'), await farm.why('waiting')]).toMatchObject([{ stream: 'target' }, { revision: 2 }]);

  const ran: string[] = [];
  for (const stream of ['parked', 'source', 'target'])
    await libraryWorker(farm, ({ id }) => ran.push(id), { stream, concurrency: 32 });
  worker.signal('SIGTERM');
  await worker.printed(/Finishing/);
  await shellWorker(farm, SCRIPT);
  writeFileSync(farm.path('go'), '');
  await farm.drained('pool', 'target');
  expect([tally(ran, BULK), ran.length]).toEqual([EXACTLY_ONCE, BULK.length]);
  expect(linesOf(farm, 'runs').sort().join(' ')).toBe(
    'dead#1 done#1 purged#1 retrying#1 retrying#2 running#1 waiting#1',
  );

  expect((await farm.status()).streams[1]).toMatchObject({ name: 'parked', paused: true, waiting: 2 });
  await farm.cli(['resume', 'parked']);
  await farm.drained('parked');
  expect(ran.slice(BULK.length)).toEqual(['parked', 'unrouted']);
  const finished = { retrying: 'done', running: 'done', waiting: 'done', parked: 'done', unrouted: 'done' };
  await expect.poll(() => statesOf(farm)).toEqual({ ...STATES, ...finished });
});

test.skipIf(!hasRelease)("the first release's routers and workers do no harm beside this one", async () => {
  const { farm, router } = await poolFarm();
  farm.program = FIRST_RELEASE.cli;
  await shellWorker(farm, '[ $RENDER_JOB_ID != dead ] || exit 65');
  const old = await farm.startRouter();
  farm.program = CLI;
  await farm.submit([{ id: 'before' }, { id: 'dead' }], '--wait');
  await router.stop('SIGTERM');
  await old.printed(/This router leads/);
  await farm.publish({ id: 'meanwhile' });
  await untilLines(farm, 'runs', 3);
  await farm.routed();
  await old.stop('SIGTERM');
  await farm.startRouter();
  await farm.submit([{ id: 'after' }], '--wait');
  const ids = ['before', 'dead', 'meanwhile', 'after'];
  expect(await Promise.all(ids.map((id) => farm.stateOf(id)))).toEqual(['done', 'dead', 'done', 'done']);
  expect(linesOf(farm, 'runs')).toEqual(ids.map((id) => `${id}#1`));
});

test('a newer layout is refused by whatever runs or starts, and is left as it is', async () => {
  const { farm, router } = await poolFarm();
  const worker = await shellWorker(farm, 'true');
  const submitter = await librarySubmitter(farm);
  await farm.publish({ version: 99 }, undefined, '$KV.render-state.layout');
  const message = /layout 99, and this render-router knows layouts up to \d\. Upgrade/;
  for (const process of [router, worker]) {
    await process.printed(message);
    expect(await process.exited).toBe(1);
  }
  await expect(submitter.submit({})).rejects.toThrow(message);
  for (const command of ['serve --http 127.0.0.1:0', 'status', 'why a', 'submit', 'pause pool', 'work pool -- true'])
    expect(await farm.cli(command.split(' '), '{}'), command).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(message),
    });
  expect([await farm.state('layout'), await farm.count('render-incoming')]).toEqual([{ version: 99 }, 0]);
});
