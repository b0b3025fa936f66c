import { writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { runningFarm } from '../support/fixture.ts';
import { until } from '../support/process.ts';

const routes = (attempts: number) => `tiers: [gpu]
fields: { user: { type: string } }
streams: { frames: { fair_by: user, attempts: ${attempts}, retry_delay: 0s } }
routes: [{ name: all, to: frames }]
`;
const RENDER = `echo "rendering $0 $1"; until [ -e go ]; do sleep 0.05; done
[ $0 != sh030 ] || [ -e wood.png ] || { echo "Error: frame $1 cannot find wood.png"; exit 65; }`;

test('a day on a farm of three shots, two artists and four hosts', async () => {
  const { farm } = await runningFarm({ routes: routes(3) });
  const say = async (...args: string[]) => {
    const { code, stdout, output } = await farm.cli(args);
    expect(code, output).toBe(0);
    return stdout;
  };
  const lines = async (...args: string[]) =>
    (await say(...args, '--json'))
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
  const shots = async () =>
    Object.fromEntries((await lines('jobs', '--group-by', 'shot')).map(({ values, states }) => [values.shot, states]));
  const where = (shot: string) => ['--where', `shot = '${shot}'`];

  for (const [shot, user, length] of [
    ['sh010', 'ann', 60],
    ['sh020', 'bo', 8],
    ['sh030', 'bo', 4],
  ] as const)
    await farm.submit(
      Array.from({ length }, (_, frame) => ({ id: `${shot}-${frame}`, tier: 'gpu', shot, user, frame })),
    );
  await expect.poll(shots).toEqual({ sh010: { waiting: 60 }, sh020: { waiting: 8 }, sh030: { waiting: 4 } });

  expect(await say('priority', 'high', ...where('sh020'))).toBe('8 of 8 jobs given that priority.\n');
  expect(await say('hold', ...where('sh010'))).toBe('60 of 60 jobs held.\n');
  await until('their turn', async () => (await farm.why('sh020-7')).ahead === 7);
  for (const node of [1, 2, 3, 4])
    farm.spawn('work', 'frames', '--host', `node-${node}`, '--', 'sh', '-c', RENDER, '{shot}', '{frame}');
  await expect.poll(shots).toEqual({ sh010: { held: 60 }, sh020: { running: 4, waiting: 4 }, sh030: { waiting: 4 } });
  await expect.poll(async () => (await say('workers')).match(/node-\d +frames .* busy +sh020-\d/g)).toHaveLength(4);
  await expect.poll(() => say('logs', 'sh020-0')).toBe('rendering sh020 0\n');

  expect(await say('drain', 'node-4')).toBe('node-4 is drained: 1 worker, with 1 job running.\n');
  writeFileSync(farm.path('go'), '');
  expect(await say('jobs', ...where('sh020'), '--wait')).toBe('8 of 8 jobs done.\n');
  expect((await farm.cli(['jobs', ...where('sh030'), '--wait'])).code).toBe(1);
  expect(await say('dlq', 'list')).toMatch(/4 like sh030-\d: .*cannot find wood\.png/);

  writeFileSync(farm.path('wood.png'), '');
  expect(await say('retry', ...where('sh030'))).toBe('4 of 4 jobs sent again.\n');
  expect(await say('cancel', '--where', "shot = 'sh010' AND frame >= 50")).toBe('10 of 10 jobs cancelled.\n');
  await say('release', '--state', 'held');
  await expect.poll(shots).toEqual({ sh010: { done: 50, cancelled: 10 }, sh020: { done: 8 }, sh030: { done: 4 } });
  expect(await lines('jobs', '--where', "host = 'node-4'")).toHaveLength(1);
  await say('undrain', 'node-4');

  farm.writeRoutes(routes(1));
  await expect.poll(() => say('rules', 'log')).toMatch(/^Revision 2 \(in force\), \S+, from \S+\n.*attempts/);
  expect(await say('rules', 'show', '1')).toBe(routes(3));
  await expect.poll(() => farm.alarms()).toEqual([]);
});
