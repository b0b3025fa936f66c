import { headerBlock, headerLines } from '../job/headers.ts';
import { REASONS, Refusal } from '../job/reasons.ts';
import { quote } from '../text/text.ts';
import { destinationOf, Rules } from '../rules/decide.ts';
import type { Farm } from '../rules/farm.ts';
import type { Draft } from './draft.ts';
import { declaredName } from './names.ts';
import type { Problems } from './problems.ts';

/** Runs the file's `tests`. With no farm, checks only what they expect. */
export function runTests(draft: Draft, farm: Farm | undefined, problems: Problems): void {
  const rules = farm && new Rules(farm);
  const outcomes = [...draft.streams.keys(), ...REASONS];
  for (const [index, test] of draft.tests.entries()) {
    if (!test) continue;
    const path = ['tests', index, 'expect'];
    const expected = declaredName('stream or reason', test.expect, outcomes, path, problems);
    if (!rules || expected === undefined) continue;
    const headers = Object.fromEntries(
      Object.entries(test.headers ?? {}).map(([name, value]) => [name, String(value)]),
    );
    const body = Buffer.from(typeof test.job === 'string' ? test.job : JSON.stringify(test.job ?? null));
    const decision = rules.decide({ header: headerBlock(headerLines(headers)), body });
    if (destinationOf(decision) === expected) continue;
    const { outcome } = decision;
    const actual =
      outcome instanceof Refusal
        ? `is dead-lettered as ${outcome.reason} (${outcome.detail})`
        : `goes to ${outcome.stream} by the route ${quote(outcome.route)}`;
    problems.error(path, `This test expects ${expected}, but the job ${actual}. Mend the routes or the test.`);
  }
}
