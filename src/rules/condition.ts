import { printable } from '../text/text.ts';
import type { Condition, Logic } from './farm.ts';
import { type ConditionProblem, MAX_NESTING, Scope, type Vocabulary } from './logic-scope.ts';
import { truthOf } from './logic-truth.ts';
import { parse, SyntaxError as SelectorSyntaxError } from './selector-parser.js';

const MAX_SELECTOR_LENGTH = 20_000;
const MAX_COMPILED_PARTS = 50_000;

export type Compiled = { condition: Condition } | { problems: ConditionProblem[] };

function refused(message: string, offset?: number): Compiled {
  return { problems: [{ message, path: [], offset }] };
}

/** Guards repeat parts of a condition, so nested `if`s can grow far beyond what was written. */
function fitsBudget(logic: Logic): boolean {
  const unvisited = [logic];
  for (let parts = 0; parts < MAX_COMPILED_PARTS; parts++) {
    const next = unvisited.pop();
    if (next === undefined) return true;
    if (typeof next === 'object' && next !== null) for (const part of Object.values(next)) unvisited.push(part);
  }
  return false;
}

function compile(rule: unknown, text: string, scope: Scope): Compiled {
  const { yes } = truthOf(rule, scope);
  if (scope.problems.length > 0) return { problems: scope.problems };
  if (!fitsBudget(yes)) return refused('This condition is too large. Split it over several routes.');
  return { condition: { text, logic: yes, fields: [...scope.fieldsRead] } };
}

function bracketDepth(selector: string): number {
  let depth = 0;
  let deepest = 0;
  for (const [token] of selector.matchAll(/'[^']*'|"[^"]*"|[()]/g)) {
    if (token === '(') deepest = Math.max(deepest, ++depth);
    else if (token === ')') depth--;
  }
  return deepest;
}

function syntaxHint(selector: string): string {
  if (/[‘’“”]/.test(selector)) return ' Use straight quotes.';
  if (/[<>=]\s*\d+[a-df-z]/i.test(selector)) return ' Write the number with no unit.';
  if (/&&|\|\|/.test(selector)) return ' Write AND and OR, not && and ||.';
  return /[=>]\s*null\b/i.test(selector) ? ' Write IS NULL or IS NOT NULL.' : '';
}

function compileSelector(selector: string, vocabulary: Vocabulary): Compiled {
  if (/^\s*[{[]/.test(selector)) {
    return refused('This is JsonLogic written as text. Remove the quotes, ">" or "|" before it.');
  }
  if (selector.length > MAX_SELECTOR_LENGTH) return refused(`A selector may have ${MAX_SELECTOR_LENGTH} characters.`);
  if (bracketDepth(selector) > MAX_NESTING) return refused(`A condition may nest ${MAX_NESTING} levels deep.`);
  const offsets = new Map<unknown, number>();
  const mark = (node: object, offset: number): object => {
    offsets.set(node, offset);
    return node;
  };
  try {
    return compile(parse(selector, { mark }), selector.trim(), Scope.root(vocabulary, offsets));
  } catch (error) {
    if (!(error instanceof SelectorSyntaxError)) throw error;
    const message = `The selector cannot be read. ${printable(error.message)}${syntaxHint(selector)}`;
    return refused(message, error.location.start.offset);
  }
}

/** Checks a selector (a string) or a JsonLogic rule against the declared fields, and compiles it. */
export function compileCondition(when: unknown, vocabulary: Vocabulary): Compiled {
  if (typeof when === 'string') return compileSelector(when, vocabulary);
  return compile(when, JSON.stringify(when), Scope.root(vocabulary));
}
