import { existsSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { DEAD } from '../support/farm.ts';
import { CLI, Process } from '../support/process.ts';
import { linesOf, poolFarm, shellWorker, UNTIL_GO, untilLines } from '../support/workers.ts';

const REPORT = `const fs = require('fs'), { env, argv } = process;
console.log(JSON.stringify({ env, args: argv.slice(1), stdin: fs.readFileSync(0, 'utf8'), file: fs.readFileSync(env.RENDER_JOB_FILE, 'utf8') }))`;

test("the command gets the job's bytes, facts and values, and none of the worker's secrets", async () => {
  const { farm } = await poolFarm();
  const template = ['{scene}', '--frame={shot.frames.1}', '{seed}', '{priority}', '{{scene}}', '${HOME}'];
  const env = { NATS_URL: farm.url, NATS_TOKEN: 'secret' };
  const worker = farm.own(
    new Process(process.execPath, [CLI, 'work', 'pool', '--stdin', '--', 'node', '-e', REPORT, '--', ...template], {
      env,
    }),
  );
  const body =
    '{"id":"a b", "scene":"my $(scene); {seed}.blend", "shot":{"frames":[0,-5]}, "seed":9223372036854775807}';
  await farm.publish(body, { priority: '9' });
  const seen = JSON.parse((await worker.printed(/^\{"env.*\n/m))[0]);
  expect(seen).toMatchObject({
    stdin: body,
    file: body,
    env: { RENDER_JOB_ID: 'a b', RENDER_ATTEMPT: '1', RENDER_PRIORITY: 'high' },
  });
  expect(seen.args).toEqual([
    'my $(scene); {seed}.blend',
    '--frame=-5',
    '9223372036854775807',
    'high',
    '{scene}',
    '${HOME}',
  ]);
  expect(seen.env.NATS_TOKEN).toBeUndefined();
  await expect.poll(() => existsSync(seen.env.RENDER_JOB_FILE)).toBe(false);
});

test('a value that is missing, or would be an option, fails the job without running anything', async () => {
  const { farm } = await poolFarm();
  const worker = farm.spawn('work', 'pool', '--', 'echo', '{scene}');
  for (const scene of ['--python-expr=1', undefined, 'a\0b', 'x'.repeat(200_000)]) await farm.publish({ scene });
  await farm.holds(4, DEAD);
  const details = (await farm.read(DEAD)).map(({ headers }) => headers.get('Render-Detail'));
  expect(details).toEqual(
    [/take for an option/, /no such value/, /NUL/, /over 100000 bytes/].map((detail) => expect.stringMatching(detail)),
  );
  expect(worker.stdout).toBe('');
});

test.each([[['{program}']], [['echo', '--{option}']], [['env', 'bash', '-lc', 'render {scene}']]])(
  'the command %j is refused',
  async (command) => {
    const { farm } = await poolFarm();
    expect((await farm.cli(['work', 'pool', '--', ...command])).code).toBe(2);
  },
);

test('a job that prints is finished although nobody reads the output any more, as after Ctrl-C on "| tee"', async () => {
  const { farm } = await poolFarm();
  const worker = await shellWorker(farm, `set -e; ${UNTIL_GO}; seq 100000; seq 100000 >&2; echo end >> runs`);
  await farm.publish({ id: 'a' });
  await untilLines(farm, 'runs', 1);
  worker.child.stdout!.destroy();
  worker.child.stderr!.destroy();
  worker.signal('SIGINT');
  writeFileSync(farm.path('go'), '');
  expect([await worker.exited, linesOf(farm, 'runs'), await farm.count('pool')]).toEqual([0, ['a#1', 'end'], 0]);
});

test('a command can open its input and output by name, and all that it prints is passed on', async () => {
  const { farm } = await poolFarm();
  const worker = await shellWorker(farm, 'cat /dev/stdin > /dev/stderr; seq 100000 > /dev/stdout; exit 65', '--stdin');
  await farm.publish('{"id":"é"}');
  await farm.holds(1, DEAD);
  expect((await farm.cli(['dlq', 'show', 'é', '--json'])).json.stderr).toBe('{"id":"é"}\n');
  await expect
    .poll(() => worker.stdout.split('\n').map(Number).slice(0, -1))
    .toEqual(Array.from({ length: 100_000 }, (_, index) => index + 1));
});
