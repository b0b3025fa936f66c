import * as fc from 'fast-check';
import jsonLogic from 'json-logic-js';
import { describe, expect, test } from 'vitest';
import { compileCondition } from '../../../src/rules/condition.ts';
import { holds } from '../../../src/rules/evaluate.ts';
import { like } from '../../../src/rules/like.ts';
import { RouteTable } from '../../../src/rules/route-table.ts';
import { outsideData } from '../../support/fixture.ts';
import { problemsIn, routerFor, withCondition } from '../../support/rules.ts';

/** True, false, or the problems that refuse it. */
function evaluate(when: unknown, types: Record<string, string>, facts: object) {
  const compiled = compileCondition(when, { fields: new Map(Object.entries(types)) as never, choices: new Map() });
  if ('problems' in compiled) return compiled.problems;
  const routes = [{ name: 'only', when: compiled.condition, to: 'stream' }];
  const matches = new RouteTable(routes, 'any').firstMatch(facts as never) !== null;
  expect(matches).toBe(holds(compiled.condition, facts as never));
  return matches;
}

const typesOf = (facts: object) =>
  Object.fromEntries(
    Object.entries(facts).map(([name, value]) => [name, Array.isArray(value) ? 'list' : typeof value]),
  );

describe('a trap is refused with its place and its mend', () => {
  test.each([
    ['{ ">": [{ var: vram_gb }, 1], "<": [{ var: vram_gb }, 9] }', /Join conditions with "and"/],
    ['{}', /match every job/],
    ['[{ ">": [{ var: vram_gb }, 1] }]', /Remove the brackets/],
    ['', /condition is needed/],
    ['{ "<=": [{ var: vram_bg }, 48] }', /Did you mean "vram_gb"/],
    ['{ or: [true, { adn: [true] }] }', /Did you mean "and"/],
    ['{ "=": [{ var: vram_gb }, 1] }', /Write "=="/],
    ['{ in: [{ var: tier }, "gpu-xl"] }', /Write a list/],
    ['{ ">": ["100", "48"] }', /Remove the quotes/],
    ['{ ">": [{ var: task }, "48"] }', /must be a number/],
    ['{ in: ["9", [8, 9]] }', /compared with/],
    ['{ "==": [{ var: gpu }, "false"] }', /compared with/],
    ['{ and: ["false"] }', /condition is needed/],
    ['{ "<=": [[], 48] }', /not a list/],
    ['{ "==": [{ var: tags }, "gpu"] }', /list cannot be compared/],
    ['{ ">": [80, { var: vram_gb }, 48] }', /takes 2 arguments/],
    ['{ log: true }', /not an operator/],
    ['{ var: constructor }', /not declared/],
    ['{ var: __proto__ }', /not declared/],
    ['! { var: gpu }', /reads an unquoted "!" as a tag/],
    ['\n      !: { var: gpu }', /as a tag/],
    ['\n      !=: [{ var: vram_gb }, 1]', /as a tag/],
    ['>\n      { "var": "gpu" }', /JsonLogic written as text/],
    ['tier = gpu', /compared with gpu/],
    ['task = normal', /Put text in quotes: 'normal'/],
    ["tier = 'gpu_xl'", /Did you mean "gpu-xl"/],
    ["vram_gb > '48'", /must be a number/],
    ['vram_gb = null', /IS NULL/],
    ["task LIKE 'transcode.*'", /Write %/],
    ['('.repeat(5000) + 'gpu' + ')'.repeat(5000), /nest 40 levels/],
    ['NOT '.repeat(4000) + 'gpu', /nest 40 levels/],
    ['{ if: ['.repeat(30) + '{ var: gpu }' + ', true, false] }'.repeat(30), /too large/],
  ])('%#', (when, mend) => {
    const errors = problemsIn(withCondition(when)).join('\n');
    expect(errors).toMatch(/^routes\.yaml:(9|10):\d+: error/);
    expect(errors).toMatch(mend);
  });
});

test('a mistake in a selector is placed at its column', () => {
  expect(problemsIn(withCondition('gpu AND vram_bg > 1'))[0]).toMatch(/^routes\.yaml:9:19: /);
  expect(problemsIn(withCondition('"gpu AMD gpu"'))[0]).toMatch(/^routes\.yaml:9:16: /);
});

test.each([
  '{ "<=": [{ var: vram_gb }, 48] }',
  '{ ">=": [{ var: vram_gb }, 0] }',
  '{ "!=": [{ var: vram_gb }, 48] }',
  '{ "!": { var: gpu } }',
  '{ "!": { in: [{ var: task }, [a]] } }',
  '{ none: [{ var: tags }, { "==": [{ var: "" }, a] }] }',
  '{ if: [{ var: gpu }, false, true] }',
  'NOT (vram_gb * 2 > 48)',
  "task NOT LIKE 'a%'",
])('an absent field does not satisfy %s', (when) => {
  expect(routerFor(withCondition(when))({ tier: 'gpu' }).to).toBe('rest');
});

test.each<[string, object]>([
  ['vram_gb IS NULL', {}],
  ['{ missing: vram_gb }', {}],
  ['{ "==": [{ var: vram_gb }, null] }', {}],
  ['{ "<": [{ var: [vram_gb, 0] }, 1] }', {}],
  ['{ ">": [{ var: vram_gb }, "48"] }', { vram_gb: '100' }],
  ['{ "!": { var: gpu } }', { gpu: 'false' }],
  ['{ in: [exr, { var: tags }] }', { tags: ['exr'] }],
  ['tier == "GPU" and vram_gb != 7 and vram_gb in (8, 9)', { vram_gb: '9' }],
  ['vram_gb / 2 = 2.5', { vram_gb: 5 }],
  ["vram_gb > 48 AND task LIKE 'transcode.%'", { vram_gb: 49, task: 'transcode.nvenc' }],
])('%s holds for %j', (when, job) => {
  expect(routerFor(withCondition(when))({ tier: 'gpu', ...job }).to).toBe('matched');
});

test('LIKE agrees with a regular expression, and ends on text that makes one backtrack', async () => {
  const text = (...units: string[]) => fc.string({ unit: fc.constantFrom(...units), maxLength: 8 });
  await fc.assert(
    fc.property(text('a', 'b', '😀', '\n'), text('a', 'b', '😀', '%', '_'), (subject, pattern) => {
      expect(like(subject, pattern)).toBe(
        new RegExp(`^${pattern.replaceAll('%', '.*').replaceAll('_', '.')}$`, 'su').test(subject),
      );
    }),
    { seed: 2, numRuns: 5000 },
  );
  expect(like('a'.repeat(200_000), `${'%a'.repeat(100)}b`)).toBe(false);
});

test("where its fields are present, an accepted rule gives json-logic-js's answer", async () => {
  const operation = (operators: string[], ...args: fc.Arbitrary<unknown>[]) =>
    fc.tuple(fc.constantFrom(...operators), fc.tuple(...args)).map(([operator, list]) => ({ [operator]: list }));
  const small = fc.integer({ min: -2, max: 3 });
  const word = fc.constantFrom('a', 'ab', '1', '2');
  const { rule } = fc.letrec((tie) => ({
    number: fc.oneof(
      { maxDepth: 2 },
      small,
      fc.constant({ var: 'n' }),
      operation(['+', '-', '*', '/', '%', 'min'], tie('number'), tie('number')),
    ),
    text: fc.oneof(word, fc.constant({ var: 's' }), operation(['cat'], word, fc.constant({ var: 's' }))),
    any: fc.oneof(tie('number'), tie('text'), fc.constant({ var: 'b' }), fc.constant({ var: 'l' }), fc.constant(null)),
    rule: fc.oneof(
      { maxDepth: 3 },
      operation(['==', '===', '!=', '!==', '<', '<=', '>', '>=', 'in'], tie('any'), tie('any')),
      operation(['<', '<='], tie('any'), tie('number'), tie('any')),
      operation(['in'], tie('any'), fc.array(tie('any'), { maxLength: 2 })),
      operation(['!', '!!'], fc.oneof(tie('rule'), tie('any'))),
      operation(['and', 'or'], tie('rule'), tie('rule')),
      operation(['if'], tie('rule'), tie('rule'), tie('rule')),
    ),
  }));
  let accepted = 0;
  await fc.assert(
    fc.property(rule, fc.record({ n: small, s: word, b: fc.boolean(), l: fc.array(word) }), (when, facts) => {
      const result = evaluate(when, typesOf(facts), facts);
      if (typeof result !== 'boolean') return;
      accepted++;
      expect(result).toBe(jsonLogic.truthy(jsonLogic.apply(when as never, facts)));
    }),
    { seed: 3, numRuns: 20_000 },
  );
  expect(accepted).toBeGreaterThan(2000);
});

const logicCases = outsideData('jsonlogic-tests.json');
test.skipIf(!logicCases)("accepted rules of JsonLogic's own tests give their expected answers", () => {
  let accepted = 0;
  for (const [rule, data, expected] of logicCases.filter(Array.isArray)) {
    const facts = data && !Array.isArray(data) && typeof data === 'object' ? data : {};
    const types = Object.fromEntries(Object.entries(typesOf(facts)).filter(([, type]) => type !== 'object'));
    // A rule that gives a value is tried as a comparison with the value that is expected.
    const isValue = typeof expected === 'number' || typeof expected === 'string';
    const result = typeof rule === 'string' ? [] : evaluate(isValue ? { '===': [rule, expected] } : rule, types, facts);
    if (typeof result !== 'boolean') continue;
    accepted++;
    expect(result, JSON.stringify(rule)).toBe(isValue || jsonLogic.truthy(expected));
  }
  expect(accepted).toBeGreaterThan(100);
});

const selectorCases = outsideData('selector-cases.json');
test.skipIf(!selectorCases)('every JMS selector case passes', () => {
  const refusedAcrossTypes: string[] = [];
  for (const { selector, properties, expect: expected } of selectorCases) {
    const facts = Object.fromEntries(Object.entries(properties).filter(([, value]) => value !== null));
    // A case does not declare its absent properties: try them as each type.
    const results = ['number', 'string', 'boolean', 'mixed'].map((type) => {
      const names: string[] = selector.match(/[A-Za-z_$][\w$]*/g) ?? [];
      const absent = names.map((name, index) => [name, type === 'mixed' ? (index ? 'number' : 'string') : type]);
      return evaluate(selector, { ...Object.fromEntries(absent), ...typesOf(facts) }, facts);
    });
    const answers = results.filter((result) => typeof result === 'boolean');
    if (expected !== 'invalid' && answers.length === 0) refusedAcrossTypes.push(selector);
    else expect([...new Set(answers)], selector).toEqual(expected === 'invalid' ? [] : [expected]);
  }
  expect(refusedAcrossTypes).toEqual(['Not A=17 or B=5.6', 'A<>17 and B=5.6e17', 'NumberOfOrders > 1']);
});
