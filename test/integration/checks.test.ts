import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { until } from '../support/process.ts';
import {
  isAlive,
  librarySubmitter,
  libraryWorker,
  linesOf,
  poolFarm,
  shellWorker,
  UNTIL_GO,
  untilLines,
} from '../support/workers.ts';

const outcomeOf = async (farm, job: object) => (await farm.submit([job], '--wait', '--json')).json;

test('standard input is empty unless it is asked for', async () => {
  const { farm } = await poolFarm();
  await shellWorker(farm, 'cat > input');
  await outcomeOf(farm, { id: 'q' });
  expect(readFileSync(farm.path('input'), 'utf8')).toBe('');
});

test('--expect needs a file that this attempt wrote, and not empty', async () => {
  const { farm } = await poolFarm('attempts: 1');
  writeFileSync(farm.path('old.0003'), 'an earlier image');
  await shellWorker(
    farm,
    'case $RENDER_JOB_ID in new) echo x > new.0003;; empty) : > empty.0003;; esac',
    '--expect',
    '{id}.{frame:04d}',
  );
  const detailOf = async (id: string, frame: unknown) =>
    outcomeOf(farm, { id, frame }).then(({ outcome, detail }) => detail ?? outcome);
  for (const frame of [3, '3.0', '0003']) expect(await detailOf('new', frame)).toBe('done');
  expect(await detailOf('none', 3)).toMatch(/exited with 0, but did not write none.0003/);
  expect(await detailOf('old', 3)).toMatch(/from before this attempt/);
  expect(await detailOf('empty', 3)).toMatch(/left empty.0003 empty/);
  expect(await outcomeOf(farm, { id: 'half', frame: 3.5 })).toMatchObject({
    outcome: 'failed',
    detail: expect.stringMatching(/needs a whole number/),
  });
});

test('--fail-on and --stall fail an attempt that would end with 0, or never', async () => {
  const { farm } = await poolFarm('attempts: 1');
  const script = String.raw`case $RENDER_JOB_ID in last) printf 'Error: no';; early) printf '\033[31mError: no\n'; sleep 60;; quiet) sleep 60;; *) for i in 1 2 3 4 5; do printf .; sleep 0.3; done;; esac`;
  await shellWorker(farm, script, '--fail-on', '^Error', '--stall', '1s');
  for (const id of ['last', 'early']) expect((await outcomeOf(farm, { id })).detail).toMatch(/printed "Error: no"/);
  expect((await outcomeOf(farm, { id: 'quiet' })).detail).toMatch(/printed nothing for 1s/);
  expect((await outcomeOf(farm, { id: 'dots' })).outcome).toBe('done');
});

test('each attempt keeps the end of both streams as a terminal shows it, and --log-dir keeps all', async () => {
  const { farm } = await poolFarm('attempts: 2, retry_delay: 0s');
  mkdirSync(farm.path('logs'));
  const script = String.raw`echo "no texture $RENDER_ATTEMPT"; echo oops >&2; for i in $(seq 2000); do printf '\r%s%%' $i; done; seq 1000 1400 >&2; echo bad >&2; exit 1`;
  await shellWorker(farm, script, '--log-dir', 'logs');
  await outcomeOf(farm, { id: '../../a' });
  const letter = (await farm.cli(['dlq', 'show', '../../a', '--json'])).json;
  expect([letter.stdout, letter.stderr.slice(-9)]).toEqual(['no texture 2\n2000%\n', '1400\nbad\n']);
  expect((await farm.why('../../a')).attempts.map(({ output }) => output.slice(0, 12))).toEqual([
    'no texture 1',
    'no texture 2',
  ]);
  const logs = readdirSync(farm.path('logs')).sort();
  expect(logs).toEqual([1, 2].map((attempt) => expect.stringMatching(new RegExp(`^_a\\.[\\d-]+\\.${attempt}\\.log$`))));
  expect(readFileSync(farm.path(`logs/${logs[0]}`), 'utf8')).toMatch(/\r1234%/);
});

test("a command's progress and result reach whoever waits", async () => {
  const { farm } = await poolFarm();
  await shellWorker(
    farm,
    `echo 'Sample 1/4'; ${UNTIL_GO}; echo '{"path": "a.exr"}' > $RENDER_RESULT_FILE`,
    '--progress',
    String.raw`Sample (\d+)/(\d+)`,
  );
  const submitter = await librarySubmitter(farm);
  const seen: number[] = [];
  const ends = submitter.wait([await submitter.submit({ id: 'a' })], { onProgress: (fraction) => seen.push(fraction) });
  await expect.poll(() => seen).toContain(0.25);
  expect(await farm.why('a')).toMatchObject({ state: 'running', progress: 0.25 });
  writeFileSync(farm.path('go'), '');
  expect(await ends).toEqual([{ id: 'a', outcome: 'done', result: { path: 'a.exr' } }]);
});

test("a handler's result is given back, and one that cannot be kept does not fail its job", async () => {
  const { farm } = await poolFarm();
  const results = { small: { n: 1 }, large: 'x'.repeat(20_000), odd: 1n };
  await libraryWorker(farm, (job) => (job.log(`in ${job.id}`), results[job.id]));
  const submitter = await librarySubmitter(farm);
  const notKept = { outcome: 'done', detail: expect.stringMatching(/result is not kept/) };
  expect(await submitter.wait(await submitter.submitAll(Object.keys(results).map((id) => ({ id }))))).toMatchObject([
    { result: { n: 1 } },
    notKept,
    notKept,
  ]);
  expect((await farm.why('small')).attempts).toMatchObject([{ output: 'in small\n' }]);
});

test.for(['cancel', 'timeout', 'kill -9'])('%s ends the children that left the process group', async (how) => {
  const { farm } = await poolFarm(`attempts: 1, timeout: ${how === 'timeout' ? '2s' : '1h'}`);
  const child = `sh -c 'echo $$ >> pids; exec sleep 600'`;
  const bare = how === 'kill -9' ? '' : 'env -i';
  const worker = await shellWorker(
    farm,
    `(setsid ${child} >/dev/null 2>&1 &); (setsid ${bare} ${child} &); setsid ${bare} ${child} >/dev/null 2>&1`,
  );
  await farm.publish({ id: 'a' });
  const pids = await untilLines(farm, 'pids', 3);
  if (how === 'cancel') await farm.cli(['cancel', 'a']);
  if (how === 'kill -9') await worker.stop();
  await expect.poll(() => pids.filter(isAlive)).toEqual([]);
});

test('SIGHUP lets the running job finish', async () => {
  const { farm } = await poolFarm();
  const worker = await shellWorker(farm, UNTIL_GO);
  await farm.publish({ id: 'a' });
  await untilLines(farm, 'runs', 1);
  worker.signal('SIGHUP');
  await worker.printed(/Finishing/);
  worker.signal('SIGHUP');
  writeFileSync(farm.path('go'), '');
  expect([await worker.exited, await farm.stateOf('a')]).toEqual([0, 'done']);
});

test('close returns after a timed-out handler that never does', async () => {
  const { farm } = await poolFarm('timeout: 100ms, attempts: 1');
  const worker = await libraryWorker(farm, () => new Promise(() => {}));
  expect((await outcomeOf(farm, { id: 'a' })).detail).toMatch(/timeout/);
  await worker.close();
});

test('a worker stops while the broker is down', async () => {
  const { farm } = await poolFarm();
  const worker = await shellWorker(farm, UNTIL_GO);
  await farm.publish({ id: 'a' });
  await until('its start', async () => (await farm.why('a')).host);
  await farm.server.process.stop();
  writeFileSync(farm.path('go'), '');
  worker.signal('SIGTERM');
  await expect.poll(() => worker.alive).toBe(false);
  expect(linesOf(farm, 'runs')).toEqual(['a#1']);
});

test('--has twice is refused, and a worker is told that its stream was dropped', async () => {
  const { farm } = await poolFarm();
  expect(await farm.cli('work pool --has a=1 --has a=2 -- true'.split(' '))).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/given twice/),
  });
  const worker = await shellWorker(farm, 'true');
  farm.writeRoutes(readFileSync(farm.routesFile, 'utf8').replaceAll('pool', 'other'));
  await worker.printed(/pool is no longer in routes.yaml/);
});
