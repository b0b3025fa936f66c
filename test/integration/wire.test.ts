import { expect, test } from 'vitest';
import { DEAD, SHIPPED_ROUTES, TIER_STREAMS } from '../support/farm.ts';
import { openFarm, runningFarm } from '../support/fixture.ts';
import { publishRaw, storedBytes } from '../support/raw-publish.ts';

const MAX_PAYLOAD = 1024 * 1024;

test('confirmed and plain publishes reach their streams byte for byte, with their own headers', async () => {
  const { farm, router } = await runningFarm();
  const body = '\ufeff{"id": "a", "tier": " GPU ", "fps": 24.0,\r\n "seed": 9223372036854775807, "priority": 9}';
  await farm.publish(body, {
    'X-Show': 'Pôster',
    'Render-Route': 'forged',
    'Nats-Expected-Stream': 'render-incoming',
    'Nats-Msg-Id': 'mine',
  });
  farm.nc.publish('render.incoming', '{"tier":"cpu"}');
  await farm.holds(2, ...TIER_STREAMS);

  const [print] = await farm.read('render-print');
  expect(print).toMatchObject({ subject: 'render.jobs.render-print.high', body: Buffer.from(body), id: 'a' });
  expect(print.headers.get('X-Show')).toBe('Pôster');
  expect(print.headers.values('Render-Route')).toEqual(['print']);
  expect(print.headers.values('Nats-Msg-Id')).toEqual([expect.stringMatching(/^1-\d{19}$/)]);
  expect(print.headers.has('Nats-Expected-Stream')).toBe(false);
  expect(await farm.ids('render-thumbnails')).toEqual([expect.stringMatching(/^2-\d{19}$/)]);
  await expect.poll(() => router.metric('jobs_routed_total{stream="render-print",route="print"}')).toBe(1);
  await expect.poll(() => router.metric('routing_delay_seconds_count')).toBe(2);
});

test('header bytes that are not UTF-8, and thousands of headers, pass on unchanged', async () => {
  const { farm } = await runningFarm();
  const lines = `X-Name:  caf\xe9 \r\n${Array.from({ length: 6000 }, (_, n) => `k${n}:v\r\n`).join('')}`;
  await publishRaw(farm, lines, '{"tier":"cpu"}');
  await farm.holds(1, 'render-thumbnails');
  expect((await storedBytes(farm, 'render-thumbnails', { seq: 1 })).header).toContain(`\r\n${lines}\r\n`);
});

test('every bad job is dead-lettered whole, and the next good one is routed', async () => {
  const { farm, router } = await runningFarm();
  const bad: [string, string][] = [
    ['', 'malformed'],
    ['null', 'malformed'],
    ['{"tier":"gpu","vram_gb":NaN}', 'malformed'],
    ['['.repeat(500_000), 'malformed'],
    [`{"tier":${'['.repeat(200_000)}${']'.repeat(200_000)}}`, 'invalid-field'],
    ['{}', 'missing-tier'],
    ['{"tier":"gpu\\r\\nRender-Reason: forged"}', 'unknown-tier'],
    [JSON.stringify({ tier: 'x'.repeat(100_000) }), 'unknown-tier'],
    [JSON.stringify({ tier: 'gpu', id: 'x'.repeat(100_000) }), 'invalid-field'],
    ['{"tier":"gpu","id":"a\\nb"}', 'invalid-field'],
    ['{"tier":"cpu","vram_gb":40}', 'rejected'],
  ];
  for (const [body] of bad) await farm.publish(body, { 'X-Own': 'kept' });
  await farm.publish({ tier: 'cpu' });
  await farm.holds(bad.length + 1, DEAD, 'render-thumbnails');

  const letters = await farm.read(DEAD);
  expect(letters.map(({ body, subject }) => [body.toString(), subject.replace('render.dead.', '')])).toEqual(bad);
  for (const [index, { headers }] of letters.entries()) {
    expect(headers.values('Render-Reason')).toEqual([bad[index][1]]);
    expect(headers.get('Render-Detail')).toMatch(/^.{20,400}$/);
    expect([headers.get('Render-From'), headers.get('X-Own')]).toEqual(['render-incoming', 'kept']);
  }
  await expect.poll(() => router.metric('jobs_dead_lettered_total{reason="malformed"}')).toBe(4);
});

test.each(['bad key: v\r\n', 'Cl\xc3\xa9: v\r\n', 'Key: a\nb\r\n', 'no colon\r\n'])(
  'unreadable headers %j are kept beside the letter',
  async (lines) => {
    const { farm } = await runningFarm();
    const block = await publishRaw(farm, lines, '{"tier":"cpu"}');
    await farm.holds(1, DEAD);
    const [{ subject, body, headers }] = await farm.read(DEAD);
    expect([subject, body.toString()]).toEqual(['render.dead.malformed', '{"tier":"cpu"}']);
    const kept = await storedBytes(farm, 'render-overflow', { last_by_subj: headers.get('Render-Headers-At') });
    expect(kept.body.toString('latin1')).toBe(block);
  },
);

test("jobs at the broker's size limits are kept whole", async () => {
  const { farm } = await runningFarm();
  const full = (tier: string) => `{"tier":"${tier}"}`.padEnd(MAX_PAYLOAD);
  await farm.publish(full('cpu'));
  await farm.publish(full('tpu'));
  await farm.publish('{"tier":"cpu"}', { Big: 'h'.repeat(65_500) });
  await farm.publish('{"tier":"cpu"}'.padEnd(MAX_PAYLOAD - 200));
  await farm.holds(4, DEAD, 'render-thumbnails');

  const letters = await farm.read(DEAD);
  expect(letters.map(({ headers }) => headers.get('Render-Reason'))).toEqual([
    'too-large',
    'unknown-tier',
    'too-large',
  ]);
  const part = async (index: number, name: string) =>
    (await storedBytes(farm, 'render-overflow', { last_by_subj: letters[index].headers.get(name) })).body.toString();
  expect((await part(0, 'Render-Body-At')) === full('cpu')).toBe(true);
  expect((await part(1, 'Render-Body-At')) === full('tpu')).toBe(true);
  expect(await part(2, 'Render-Headers-At')).toContain('h'.repeat(65_500));
});

test('two namespaces share a broker', async () => {
  const farm = await openFarm();
  const other = farm.writeRoutes(`${SHIPPED_ROUTES}namespace: lab\n`, farm.path('lab.yaml'));
  await Promise.all([farm.startRouter(), farm.startRouter('--routes', other)]);
  await farm.publish({ tier: 'gpu' }, undefined, 'lab.incoming');
  await farm.holds(1, 'lab-render-print');
  expect((await farm.read('lab-render-print'))[0].subject).toBe('lab.jobs.render-print.normal');
  expect(await farm.count(...TIER_STREAMS)).toBe(0);
  expect(await farm.cli(['serve', '--namespace', 'lab'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('Make them agree'),
  });
});
