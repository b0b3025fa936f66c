import { didYouMean } from '../text/suggest.ts';
import { listOf, quote } from '../text/text.ts';
import type { Logic } from './farm.ts';
import { MAX_LIKE_LENGTH } from './like.ts';
import type { Operation, Scope } from './logic-scope.ts';
import { describeValue, unquoted, type Value, valueOf } from './logic-value.ts';

/** Three-valued logic as two JsonLogic rules. Where neither holds, the condition is unknown. */
export interface Truth {
  yes: Logic;
  no: Logic;
}

export function negated({ yes, no }: Truth): Truth {
  return { yes: no, no: yes };
}

export function allOf(parts: Truth[]): Truth {
  return { yes: { and: parts.map((part) => part.yes) }, no: { or: parts.map((part) => part.no) } };
}

/** A test that is unknown unless all of `values` are known. */
export function guarded(test: Logic, values: Value[]): Truth {
  const guards = values.flatMap((value) => value.guards);
  const where = (logic: Logic): Logic => (guards.length > 0 ? { and: [...guards, logic] } : logic);
  return { yes: where(test), no: where({ '!': [test] }) };
}

/** `other`, checked as something that `value` can equal. A tier is brought into its declared letter case. */
function comparable(value: Value, other: Value, scope: Scope): Value | undefined {
  if (value.type === 'list' || other.type === 'list') return scope.refuse('A list cannot be compared. Use "in" on it.');
  if (value.type !== other.type) {
    const mend = "Add or remove the quotes, or mend the field's type.";
    return scope.refuse(`${describeValue(value)} is compared with ${describeValue(other)}. ${mend}`);
  }
  const choices = scope.vocabulary.choices.get(value.field ?? '');
  if (!choices) return other;
  if (other.field && choices.includes(other.field)) {
    return scope.refuse(`This compares two fields. For the ${value.field}, put it in quotes: '${other.field}'.`);
  }
  const text = other.logic;
  if (typeof text !== 'string') return other;
  const choice = choices.find((known) => known.toLowerCase() === text.trim().toLowerCase());
  if (choice !== undefined) return { ...other, logic: choice };
  return scope.refuse(
    `${value.field} is never ${quote(text)}.${didYouMean(text, choices)} It is one of ${listOf(choices)}.`,
  );
}

function absence(node: unknown, scope: Scope): Truth | undefined {
  const value = valueOf(node, scope);
  const present: Logic = { and: [true, ...(value?.guards ?? [])] };
  return value && { yes: { '!': [present] }, no: present };
}

function sameValue(operation: Operation): Truth | undefined {
  const { operator, args, at } = operation;
  if (args[1] === null) return absence(args[0], at(0));
  if (args[0] === null) return absence(args[1], at(1));
  let left = valueOf(args[0], at(0));
  let right = valueOf(args[1], at(1));
  if (!left || !right) return undefined;
  const isLoose = operator === '==' || operator === '!=';
  if (isLoose && left.type === 'number') right = unquoted(right, at(1));
  if (isLoose && right.type === 'number') left = unquoted(left, at(0));
  right = comparable(left, right, at(1));
  left = right && comparable(right, left, at(0));
  return left && right && guarded({ '===': [left.logic, right.logic] }, [left, right]);
}

export function equality(operation: Operation, scope: Scope): Truth | undefined {
  const same = scope.hasArguments(operation, 2) ? sameValue(operation) : undefined;
  return same && operation.operator.startsWith('!') ? negated(same) : same;
}

export function ordering(operation: Operation, scope: Scope): Truth | undefined {
  const { operator, args, at } = operation;
  if (!scope.hasArguments(operation, 2, operator.startsWith('<') ? 3 : 2)) return undefined;
  if (!scope.isSelector && args.every((arg) => typeof arg === 'string')) {
    return scope.refuse('Text cannot be put in order: "100" would come before "48". Remove the quotes.');
  }
  const values = args.map((arg, index) => valueOf(arg, at(index), 'number'));
  const [first, second, third] = values;
  if (!first || !second || values.includes(undefined)) return undefined;
  const pair = (low: Value, high: Value): Truth => guarded({ [operator]: [low.logic, high.logic] }, [low, high]);
  const isText = (index: number): boolean => typeof args[index] === 'string';
  if (third && isText(1) && (isText(0) || isText(2)))
    return scope.refuse('Text cannot be put in order. Remove the quotes.');
  return third ? allOf([pair(first, second), pair(second, third)]) : pair(first, second);
}

export function membership(operation: Operation, scope: Scope): Truth | undefined {
  const { args, at } = operation;
  if (!scope.hasArguments(operation, 2)) return undefined;
  const [sought, within] = args;
  if (typeof within === 'string') {
    return at(1).refuse(`"in" on text would match any part of it. Write a list: [${quote(within)}].`);
  }
  const needle = valueOf(sought, at(0), Array.isArray(within) ? undefined : 'string');
  if (!needle) return undefined;
  if (!Array.isArray(within)) {
    const haystack = valueOf(within, at(1));
    if (!haystack) return undefined;
    if (haystack.type === 'list' || haystack.type === 'string') {
      return guarded({ in: [needle.logic, haystack.logic] }, [needle, haystack]);
    }
    return at(1).refuse(`"in" needs a list, not ${describeValue(haystack)}.`);
  }
  if (within.length === 0) return at(1).refuse('Nothing is in an empty list. Add an item.');
  const items = within.map((node) => {
    const item = valueOf(node, at(1));
    return item && comparable(needle, item, at(1));
  });
  if (!items.every((item) => item !== undefined)) return undefined;
  return guarded({ in: [needle.logic, items.map((item) => item.logic)] }, [needle, ...items]);
}

export function likeness(operation: Operation, scope: Scope): Truth | undefined {
  if (!scope.hasArguments(operation, 2, 3)) return undefined;
  const [subject, pattern, escape] = operation.args;
  const text = valueOf(subject, operation.at(0), 'string');
  if (typeof pattern !== 'string' || pattern.length > MAX_LIKE_LENGTH) {
    return scope.refuse(`A LIKE pattern is text of at most ${MAX_LIKE_LENGTH} characters.`);
  }
  if (escape !== undefined && (typeof escape !== 'string' || escape.length !== 1)) {
    return scope.refuse(`ESCAPE takes one character, not ${quote(escape)}.`);
  }
  if (escape !== undefined && pattern.replaceAll(escape + escape, '').endsWith(escape)) {
    return scope.refuse('The pattern ends in its escape character. Double it.');
  }
  if (/^\*|\*$/.test(pattern) && !/[%_]/.test(pattern) && escape === undefined) {
    return scope.refuse('LIKE reads "*" as itself. Write % for any text, or compare with =.');
  }
  return text && guarded({ like: [text.logic, pattern, escape ?? ''] }, [text]);
}
