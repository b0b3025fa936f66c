import { expect, test } from 'vitest';
import { splitJobs } from '../../../src/submit/batch-file.ts';

test.each<[string, string, [number, string][]]>([
  ['one job', '\n{\n"a": 1.0\n}\n', [[2, '{\n"a": 1.0\n}']]],
  [
    'an array',
    '[\r\n {"a":"]"},\r\n\r\n {"b":9223372036854775807} ]',
    [
      [2, '{"a":"]"}'],
      [4, '{"b":9223372036854775807}'],
    ],
  ],
  [
    'JSON Lines',
    '{"a":1}\r\n\r\n{"b":\r\n {"c":3} ',
    [
      [1, '{"a":1}'],
      [3, '{"b":'],
      [4, '{"c":3}'],
    ],
  ],
  [
    'JSON Lines with a bad first line',
    '{"a":\n{"b":2}',
    [
      [1, '{"a":'],
      [2, '{"b":2}'],
    ],
  ],
  [
    'indented jobs in a row',
    '{\n "a": 1\n}\n{\n "b": 2\n}',
    [
      [1, '{\n "a": 1\n}'],
      [4, '{\n "b": 2\n}'],
    ],
  ],
  ['a job that is a list', '[[1], {"tier":"gpu"}]', [[1, '[[1], {"tier":"gpu"}]']]],
  ['a broken array, which is refused whole', '[\n{"a":1}\n{"b":2}\n]', [[1, '[\n{"a":1}\n{"b":2}\n]']]],
  [
    'a broken job, whose parts are no jobs',
    '{"layers": [\n{"tier":"gpu"}\n]',
    [[1, '{"layers": [\n{"tier":"gpu"}\n]']],
  ],
  [
    'several arrays',
    '[{"a":1},{"a":2}]\n[\n{"a":3}\n]',
    [
      [1, '{"a":1}'],
      [1, '{"a":2}'],
      [3, '{"a":3}'],
    ],
  ],
  [
    'an array on each line',
    '[{"a":1}]\n[{"a":2}]\n',
    [
      [1, '{"a":1}'],
      [2, '{"a":2}'],
    ],
  ],
  [
    'jobs with nothing between them',
    '{"a":1}{"a":2}',
    [
      [1, '{"a":1}'],
      [1, '{"a":2}'],
    ],
  ],
  ['CSV, which is refused whole', 'id,tier\na,cpu', [[1, 'id,tier\na,cpu']]],
  ['nothing', ' \n', []],
])('%s', (_, text, expected) => {
  expect(
    splitJobs(text)
      .map(({ line, text: job }) => [line, job])
      .toArray(),
  ).toEqual(expected);
});
