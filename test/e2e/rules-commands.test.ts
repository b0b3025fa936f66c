import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { SHIPPED_ROUTES } from '../support/farm.ts';
import { runningFarm, scratchDirectory } from '../support/fixture.ts';
import { cli, freePort } from '../support/process.ts';

test('init writes a file that passes check, and never overwrites one', async () => {
  const cwd = scratchDirectory();
  expect(await cli(['check'], { cwd })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('render-router init'),
  });
  expect((await cli(['init'], { cwd })).code).toBe(0);
  expect((await cli(['check', '--json'], { cwd })).json).toEqual({ ok: true, problems: [] });
  expect(readFileSync(join(cwd, 'routes.schema.json'), 'utf8')).toBe(readFileSync('routes.schema.json', 'utf8'));
  expect(await cli(['init'], { cwd })).toMatchObject({ code: 1, stderr: expect.stringContaining('already exists') });
});

test('explain shows the fields, each route tried and the outcome', async () => {
  const { code, json } = await cli(['explain', '--json', '-H', 'Priority: high'], { input: '{"tier":"gpu"}' });
  expect(code).toBe(0);
  expect(json).toMatchObject({
    stream: 'render-print',
    route: 'print',
    priority: 'high',
    fields: { tier: 'gpu', vram_gb: null },
  });
  expect(json.routes.map(({ why }) => why)).toEqual(
    [/only tier cpu/, /only tier cpu/, /not true: vram_gb is absent/, /every gpu job/].map((why) =>
      expect.stringMatching(why),
    ),
  );

  const refused = await cli(['explain'], { input: '{"tier":"\\u001b[2J"}' });
  expect(refused).toMatchObject({ code: 1, stdout: expect.stringContaining('unknown-tier: The tier "\\u001b[2J"') });
});

test('wrong usage exits with 2, and an absent broker with 3', async () => {
  expect((await cli(['chek'])).code).toBe(2);
  expect((await cli(['explain', '--nope'])).code).toBe(2);
  expect((await cli(['diff', '--server', `127.0.0.1:${await freePort()}`])).code).toBe(3);
});

test('diff tells what an edit would change, and changes nothing', async () => {
  const { farm } = await runningFarm();
  await farm.publishMany(30, (index) => ({ id: `job-${index}`, tier: index % 3 ? 'cpu' : 'gpu' }));
  await farm.routed();
  expect((await farm.cli(['diff', '--json'])).json).toMatchObject({
    changes: [],
    jobsChecked: 30,
    jobsMoved: 0,
    warnings: [],
  });

  const edited = farm.writeRoutes(
    SHIPPED_ROUTES.replaceAll('render-print', 'posters').replace('4h', '6h'),
    farm.path('edited.yaml'),
  );
  expect((await farm.cli(['diff', '--json', '--routes', edited])).json).toMatchObject({
    changes: [
      'stream posters is added',
      'stream render-gpu-xl changes: timeout 4h → 6h',
      'stream render-print is removed',
      'route print changes: to render-print → posters',
    ],
    moves: [{ from: 'render-print', to: 'posters', jobs: 10, examples: ['job-0', 'job-3', 'job-6'] }],
    warnings: [
      expect.stringMatching(/render-print would be left with 10 jobs/),
      'posters would get jobs, but has no worker.',
    ],
  });
  await expect(farm.jsm.streams.info('posters')).rejects.toThrow('stream not found');
  expect((await farm.state('head')).revisions).toHaveLength(1);
});
