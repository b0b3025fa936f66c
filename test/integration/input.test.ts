import { readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { like } from '../../src/rules/like.ts';
import { SHIPPED_ROUTES } from '../support/farm.ts';
import { CLI, run } from '../support/process.ts';
import { check } from '../support/rules.ts';
import { poolFarm } from '../support/workers.ts';

test('a large input is sent, and a deep one refused, in a small heap', async () => {
  const { farm } = await poolFarm();
  const submit = (file: string) =>
    run('sh', ['-c', `"$0" --max-old-space-size=96 "$1" submit --dry-run ${file} > receipts`, process.execPath, CLI], {
      cwd: farm.directory,
      env: { NATS_URL: farm.url },
    });
  const jobs = Array.from({ length: 400_000 }, (_, frame) => `{"frame":${frame},"scene":"é.blend"}`);
  for (const text of [jobs.join('\n'), `[${jobs.join()}]`]) {
    writeFileSync(farm.path('jobs'), text);
    expect([(await submit('jobs')).code, readFileSync(farm.path('receipts'), 'utf8').split('\n').length]).toEqual([
      0, 400_001,
    ]);
  }
  writeFileSync(farm.path('deep'), '['.repeat(20e6));
  expect(await submit('deep')).toMatchObject({ code: 1, stderr: expect.stringMatching(/nests more than/) });
});

test('JSON Lines with an ndjson Content-Type are split, and lose that header', async () => {
  const { farm } = await poolFarm();
  await farm.submit([{ id: 'a' }, { id: 'b' }], '-H', 'Content-Type: application/x-ndjson');
  await farm.routed();
  expect((await farm.read('pool')).map(({ id, headers }) => [id, headers.get('Content-Type')])).toEqual([
    ['a', ''],
    ['b', ''],
  ]);
});

test('an id is found in either Unicode normal form', async () => {
  const { farm } = await poolFarm();
  const [composed, decomposed] = ['é'.normalize('NFC'), 'é'.normalize('NFD')];
  await farm.submit([{ id: `a${composed}` }, { id: `b${decomposed}` }]);
  expect([await farm.stateOf(`a${decomposed}`), (await farm.cli(['cancel', `b${composed}`])).code]).toEqual([
    'waiting',
    0,
  ]);
});

test('each common slip gets a message that names it', async () => {
  const { farm } = await poolFarm();
  const slips = {
    'id,tier\na,cpu\n': /CSV/,
    '{"frame": 0001}': /leading zero/,
    [String.raw`{"scene": "C:\shots\a.blend"}`]: /backslash/,
    '```json\n{\n"frame": 1\n}\n```\n': /Markdown fence/,
  };
  for (const [input, message] of Object.entries(slips))
    expect((await farm.cli(['submit'], input)).stderr).toMatch(message);
  expect((await farm.cli(['explain'], '// a job\n{"frame": 1}')).output).toMatch(
    /^(?![^]*several jobs)[^]*no comments/,
  );
  expect(check(SHIPPED_ROUTES.replaceAll(/^ +/gm, (blanks) => '\u00a0'.repeat(blanks.length))).problems).toMatchObject([
    { message: expect.stringMatching(/no-break spaces/) },
  ]);
});

test('LIKE is right on a long text and a long pattern', () => {
  const text = 'a'.repeat(1e6);
  expect([
    like(text, '%/shows/%'),
    like(`${text}b`, `%${'a_'.repeat(100)}b`),
    like(text, `%${'a_'.repeat(100)}b`),
    like('ab', 'ab%b'),
  ]).toEqual([false, true, false, false]);
});
