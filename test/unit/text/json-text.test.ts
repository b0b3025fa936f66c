import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { sourceAt, withValue } from '../../../src/text/json-text.ts';

test('setting a value leaves every other character', () => {
  const text = '{ "seed": 9223372036854775807, "fps": 24.0, "a": [1, { "tier": "x\\"}" }] }';
  expect(withValue(text, ['a', '1', 'tier'], '"gpu"')).toBe(text.replace('"x\\"}"', '"gpu"'));
  expect(withValue('{}', ['a', 'b'], '1')).toBe('{"a":{"b":1}}');
  expect(withValue(text, ['seed', 'x'], '1')).toBeUndefined();
  expect(sourceAt(text, ['fps'])).toBe('24.0');
});

test('it finds and sets the members that JSON.parse sees', async () => {
  await fc.assert(
    fc.property(fc.dictionary(fc.string(), fc.jsonValue()), fc.string(), fc.nat(2), (object, key, indent) => {
      const text = JSON.stringify(object, null, indent);
      for (const [name, value] of Object.entries(JSON.parse(text)))
        expect(JSON.parse(sourceAt(text, [name])!)).toEqual(value);
      expect(JSON.parse(withValue(text, [key], '7')!)).toEqual({ ...JSON.parse(text), [key]: 7 });
    }),
    { seed: 4, numRuns: 500 },
  );
});
