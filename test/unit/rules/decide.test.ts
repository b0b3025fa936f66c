import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { SHIPPED_ROUTES } from '../../support/farm.ts';
import { outsideData } from '../../support/fixture.ts';
import { routerFor } from '../../support/rules.ts';

const route = routerFor(SHIPPED_ROUTES);
const withFields = (fields: string) =>
  routerFor(`tiers: [cpu, gpu, gpu-xl]\nfields: ${fields}\nstreams: { all: }\nroutes: [{ name: all, to: all }]`);

describe('a job as people write it routes as the clean one', () => {
  test.each([
    ['a byte-order mark', '\ufeff{"tier":"gpu","vram_gb":48}'],
    ['CRLF', '{\r\n"tier":"gpu",\r\n"vram_gb":48\r\n}\r\n'],
    ['blanks and capitals', '{"tier":" GPU ","vram_gb":48}'],
    ['a number in quotes', '{"tier":"gpu","vram_gb":" 48 "}'],
    ['null', '{"tier":"gpu","vram_gb":null,"priority":null,"id":null}'],
    ['empty text', '{"tier":"gpu","vram_gb":"","priority":"","id":""}'],
  ])('%s', (_, job) => {
    expect(route(job).outcome).toEqual({ stream: 'render-print', route: 'print', priority: 'normal' });
  });
});

test.each<[unknown, Record<string, string>, string, RegExp]>([
  ['', {}, 'malformed', /empty/],
  ['null', {}, 'malformed', /is null/],
  ['{"tier":"gpu","vram_gb":NaN}', {}, 'malformed', /NaN.*allow_nan/],
  [Buffer.from('{"tier":"gpu"}', 'utf16le'), {}, 'malformed', /not JSON|UTF-8/],
  [Buffer.from([0x7b, 0xff]), {}, 'malformed', /UTF-8/],
  [{ tier: 'gpu' }, { 'bad key': 'x' }, 'malformed', /bad key/],
  [{}, {}, 'missing-tier', /header\.tier or body\.tier.*cpu, gpu, gpu-xl/],
  [{ Tier: 'gpu' }, {}, 'missing-tier', /"Tier": write it "tier"/],
  ['{"tier":"gpu"}', { 'Content-Type': 'text/plain' }, 'missing-tier', /no tier/],
  [{ tier: 'gpu_xl' }, {}, 'unknown-tier', /Did you mean "gpu-xl"\? Known tiers: cpu, gpu, gpu-xl/],
  [{ tier: 'constructor' }, {}, 'unknown-tier', /not known/],
  [{ tier: 'gpu' }, { TIER: 'cpu' }, 'tier-conflict', /header\.tier says "cpu" but body\.tier says "gpu"/],
  [{}, { tier: 'cpu', Tier: 'gpu' }, 'tier-conflict', /"cpu".*"gpu"/],
  [{ tier: ['gpu'] }, {}, 'invalid-field', /a list/],
  [{ tier: 'gpu', vram_gb: '80GB' }, {}, 'invalid-field', /vram_gb must be a number.*"80GB"/],
  [{ tier: 'gpu', vram_gb: '0x10' }, {}, 'invalid-field', /number/],
  [{ tier: 'cpu', VRAM_GB: 80 }, {}, 'invalid-field', /"VRAM_GB": write it "vram_gb"/],
  [{ tier: 'gpu', priority: 50 }, {}, 'invalid-field', /priority_scale/],
  [{ tier: 'gpu', id: 'a\r\nb' }, {}, 'invalid-field', /one line/],
  [{ tier: 'cpu', vram_gb: 8 }, {}, 'rejected', /stamped cpu/],
])('%j with %j is %s', (job, headers, reason, detail) => {
  expect(route(job, headers)).toMatchObject({ reason, detail: expect.stringMatching(detail) });
});

test('a job that no route takes is told its fields', () => {
  const only = routerFor(
    SHIPPED_ROUTES.replace('    to: render-gpu-xl', '    when: vram_gb > 48\n    to: render-gpu-xl'),
  );
  expect(only({ tier: 'gpu-xl' })).toMatchObject({
    reason: 'no-route',
    detail: expect.stringContaining('vram_gb absent'),
  });
});

test('only headers are read of a body of another type', () => {
  expect(route(Buffer.from([0xff]), { 'content-type': 'image/png', Tier: 'CPU' }).to).toBe('render-thumbnails');
  expect(route({ tier: 'cpu' }, { 'Content-Type': 'application/cloudevents+JSON; charset=utf-8' }).to).toBe(
    'render-thumbnails',
  );
});

test('a Content-Type that names no type leaves the body JSON', () => {
  expect(route({ tier: 'cpu' }, { 'Content-Type': 'json' }).to).toBe('render-thumbnails');
});

test('numeric priorities fall into thirds', () => {
  const priorities = [0, 2, 3, 6, '7', 9, ' HIGH '].map((priority) => route({ tier: 'cpu', priority }).priority);
  expect(priorities).toEqual(['low', 'low', 'normal', 'normal', 'high', 'high', 'high']);
});

test('an id keeps all 64 bits, and falls back on the message id', () => {
  expect(route('{"tier":"cpu","id":9223372036854775807}').id).toBe('9223372036854775807');
  expect(route({ tier: 'cpu' }, { 'Nats-Msg-Id': 'm' }).id).toBe('m');
});

test('fields are read from their sources as their types', () => {
  const read = withFields(`
    tier: { default: CPU }
    user: { type: string, from: body/metadata/user.name }
    paused: { type: boolean, from: [header.X-Paused, body.job.paused] }
    cores: { type: number, from: body.layers.0.cores, default: "2" }
    tags: { type: list }`);
  const job = { metadata: { 'user.name': 'ana' }, job: { paused: 'False' }, layers: [], tags: 'a, b' };
  expect(read(job).facts).toMatchObject({ tier: 'cpu', user: 'ana', paused: false, cores: 2, tags: ['a', 'b'] });
  expect(read(job, { 'x-paused': 'yes' }).facts.paused).toBe(true);
});

test('no bytes make the decision throw, and a detail is always one short line', async () => {
  const jobs = fc.oneof(
    fc.uint8Array(),
    fc.json(),
    fc.record({ tier: fc.jsonValue(), id: fc.jsonValue(), vram_gb: fc.jsonValue() }),
  );
  await fc.assert(
    fc.property(jobs, fc.dictionary(fc.string(), fc.string({ unit: 'binary' })), (job, headers) => {
      expect(route(job, headers).detail ?? '').toMatch(/^[^\p{Cc}]{0,1000}$/u);
    }),
    { seed: 1, numRuns: 2000 },
  );
});

const shapes = outsideData('job-shapes.json');
test.skipIf(!shapes)('every job shape that carries a tier routes by configuration alone', () => {
  for (const shape of shapes.filter(({ tier }) => tier)) {
    const read = withFields(`{ tier: { from: body.${shape.tier.path.join('.')} } }\npriority_scale: 100`);
    expect(read(shape.body_text ?? shape.body, shape.headers), shape.name).toMatchObject({
      to: 'all',
      facts: { tier: shape.tier.value },
    });
  }
});

test('remembered matches never change a decision', async () => {
  const conditions = [
    'vram_gb > 2',
    'vram_gb <= 2',
    'vram_gb = 1',
    'vram_gb BETWEEN 1 AND 3',
    'vram_gb IN (0, 3)',
    'vram_gb % 2 = 0',
    'vram_gb IS NULL',
    "task = 'a'",
    "task NOT IN ('a', 'ab')",
    "task LIKE 'a%'",
    'gpu',

    { in: ['a', { var: 'task' }] },
    { '<': [1, { var: ['vram_gb', 2] }, 3] },
  ];
  const job = fc.record(
    {
      vram_gb: fc.constantFrom(-1, 0, 0.5, 1, 2, 2.5, 3, 4, 5),
      task: fc.constantFrom('a', 'ab', 'ax', 'b', 'c'),
      gpu: fc.boolean(),
    },
    { requiredKeys: [] },
  );
  const property = fc.property(
    fc.shuffledSubarray(conditions, { minLength: 1, maxLength: 3 }),
    fc.array(job, { minLength: 20, maxLength: 20 }),
    (whens, jobs) => {
      const routes = [
        ...whens.map((when, index) => ({ name: `r${index}`, when, to: 'pool' })),
        { name: 'rest', to: 'pool' },
      ];
      const fields = {
        tier: { default: 'gpu' },
        vram_gb: { type: 'number' },
        task: { type: 'string' },
        gpu: { type: 'boolean' },
      };
      const text = JSON.stringify({ tiers: ['gpu'], fields, streams: { pool: {} }, routes });
      const remembering = routerFor(text);
      expect(jobs.map((each) => remembering(each).route)).toEqual(jobs.map((each) => routerFor(text)(each).route));
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 80 });
});
