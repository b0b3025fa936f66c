import { describe, expect, test } from 'vitest';
import { SHIPPED_ROUTES } from '../../support/farm.ts';
import { check, problemsIn } from '../../support/rules.ts';

test('the shipped file has no problem, and the documented defaults', () => {
  const { farm, problems } = check(SHIPPED_ROUTES);
  expect(problems).toEqual([]);
  expect(farm).toMatchObject({
    priorityScale: 9,
    streamReplicas: 1,
    historyMs: 86_400_000,
    duplicateWindowMs: 3_600_000,
  });
  expect(farm!.streams['render-print']).toMatchObject({
    leaseMs: 30_000,
    attempts: 3,
    retryDelayMs: 10_000,
    alarms: { noWorkersMs: 10_000 },
  });
});

test('every problem is reported at once, with line, column and mend', () => {
  const problems = problemsIn(`tiers: [cpu, gpu, tpu]
fields:
  vram_gb: { type: number }
streams:
  small: { timeout: 30 }
  big: { timout: 1h }
  a.b: {}
  expired: {}
routes:
  - { name: a, tier: cpu, to: smal }
  - { name: a, tier: [gpu, gpus], when: vram > 1, to: big, too: 1 }
  - { name: c, tier: gpu }
history: 1h
history: 1,5h
`);
  expect(problems).toEqual(
    [
      /^routes.yaml:1:19: error: No route can take the tier "tpu"/,
      /:5:21: error: 30 needs a number and a unit/,
      /:6:10: error: The key "timout" is not known. Did you mean "timeout"/,
      /:7:3: error: "a.b" cannot be a stream's name. NATS would refuse it/,
      /:8:3: error: The name "expired" is reserved/,
      /:10:31: error: The stream "smal" is not declared. Did you mean "small"/,
      /:11:13: error: There is already a route "a"/,
      /:11:28: error: The tier "gpus" is not declared. Did you mean "gpu"/,
      /:11:41: error: The field "vram" is not declared/,
      /:11:60: error: The key "too" is not known. Did you mean "to"/,
      /:12:5: error: .*needs either "to: <stream>" or "reject: <message>"/,
      /:1[34]:10: error: "1,5h" needs a number and a unit/,
      /:14:1: error: The key "history" is repeated/,
    ].map((pattern) => expect.stringMatching(pattern)),
  );
});

test('a failing entry in tests is an error', () => {
  expect(problemsIn(SHIPPED_ROUTES.replace('expect: render-print', 'expect: render-gpu-xl'))).toEqual([
    expect.stringMatching(
      /error: This test expects render-gpu-xl, but the job goes to render-print by the route "print"/,
    ),
  ]);
});

test('hidden routes, unfed streams and tiers with only conditions are warnings', () => {
  const text = `tiers: [cpu, gpu]
fields: { n: { type: number } }
streams: { a: , unfed: }
routes:
  - { name: all-cpu, when: tier = 'cpu', to: a }
  - { name: late, tier: cpu, when: n > 1, to: a }
  - { name: over-8, tier: gpu, when: n > 8, to: a }
  - { name: over-48, tier: gpu, when: { ">=": [{ var: n }, 48] }, to: a }
  - { name: over-4, tier: gpu, when: n > 4, to: a }
`;
  expect(check(text).farm).toBeDefined();
  expect(problemsIn(text)).toEqual(
    [
      /:1:14: warning: Every route for the tier "gpu" is conditional/,
      /:3:\d+: warning: No route feeds the stream unfed/,
      /:6:5: .*"all-cpu" hides it/,
      /:8:5: .*"over-8" hides it/,
    ].map((pattern) => expect.stringMatching(pattern)),
  );
});

describe('a file as people save it gives the same farm', () => {
  test.each<[string, (text: string) => string]>([
    ['a byte-order mark', (text) => `\ufeff${text}`],
    ['CRLF', (text) => text.replaceAll('\n', '\r\n')],
    ['blank lines and document marks', (text) => `---\n${text.replaceAll('\n', '\n\n')}---\n`],
    ['numbers in quotes', (text) => text.replace(/(depth|vram_gb): (\d+)/g, '$1: "$2"')],
    [
      'capitals',
      (text) =>
        text.replace('tier: gpu-xl', 'tier: GPU-XL').replace('type: number', 'type: Number').replace('4h', '4 H'),
    ],
  ])('%s', (_, change) => {
    expect(check(change(SHIPPED_ROUTES)).farm).toEqual(check(SHIPPED_ROUTES).farm);
  });
});

test('a number that is used as text stays as it was written', () => {
  const { farm } = check(
    'tiers: [4.10, 010]\nfields: { v: { type: string, default: 2.0 } }\nstreams: { a: { attempts: 2.0 } }\nroutes: [{ name: r, to: a }]',
  );
  expect(farm).toMatchObject({
    tiers: ['4.10', '010'],
    fields: { v: { default: '2.0' } },
    streams: { a: { attempts: 2 } },
  });
});

const bomb = (item: (previous: string) => string) =>
  `a0: &a0 { k: lol }\n${Array.from({ length: 30 }, (_, n) => `a${n + 1}: &a${n + 1} ${item(`*a${n}`)}`).join('\n')}`;

test.each<[string, string | Buffer, RegExp]>([
  ['nothing', '# soon\n', /empty/],
  ['UTF-16', Buffer.from(`\ufeff${SHIPPED_ROUTES}`, 'utf16le'), /Save it as UTF-8/],
  ['a second document', `${SHIPPED_ROUTES}---\ntiers: [a]\n`, /second YAML document/],
  ['a tab', SHIPPED_ROUTES.replace('    timeout: 1h', '\ttimeout: 1h'), /indented with a tab/],
  ['a no-break space', SHIPPED_ROUTES.replace('timeout: 5m', 'timeout:\u00a05m'), /no-break space/],
  ['a list', '- a\n', /must be keys with values/],
  ['too many bytes', `#${' '.repeat(600_000)}`, /size limit/],
  ['deep nesting', '['.repeat(400_000), /nest 100 levels/],
  ['an alias bomb', bomb((previous) => `[${Array(9).fill(previous).join(', ')}]`), /alias/],
  ['a merge bomb', bomb((previous) => `{ <<: [${Array(9).fill(previous).join(', ')}] }`), /alias/],
  ['an alias of itself', 'tiers: &a [*a]', /alias/],
])('%s is refused', (_, text, why) => {
  expect(check(text).farm).toBeUndefined();
  expect(problemsIn(text).join('\n')).toMatch(why);
});

test('a route that lets more into a stream than it requires is reported, and so is a misspelt requirement', () => {
  const file = (requires: string, when: string) =>
    `tiers: [gpu]\nfields: { vram_gb: { type: number } }\nstreams: { small: { requires: { ${requires} } }, rest: }\nroutes: [{ name: a, when: ${when}, to: small }, { name: b, to: rest }]`;
  expect(problemsIn(file('vram_gb: 48', 'vram_gb <= 48'))).toEqual([]);
  expect(problemsIn(file('vram_gb: 48', 'vram_gb <= 80'))).toEqual([expect.stringMatching(/vram_gb.*48/)]);
  expect(problemsIn(file('vram_bg: 48', 'vram_gb <= 48'))).toEqual([expect.stringMatching(/vram_bg.*vram_gb/)]);
});
