import { didYouMean } from '../text/suggest.ts';
import { listOf, parseDecimal, quote } from '../text/text.ts';
import type { FieldType, Logic } from './farm.ts';
import type { Operation, Scope } from './logic-scope.ts';

/** A typed expression. `logic` means something only where all its guards hold; elsewhere the value is unknown. */
export interface Value {
  type: FieldType;
  logic: Logic;
  guards: Logic[];
  field?: string;
}

interface Signature {
  /** The last type repeats. */
  takes: FieldType[];
  least: number;
  most: number;
  gives: FieldType;
}

const arithmetic = (least: number, most: number): Signature => ({ takes: ['number'], least, most, gives: 'number' });

const FUNCTIONS = new Map<string, Signature>([
  ['+', arithmetic(1, Infinity)],
  ['*', arithmetic(2, Infinity)],
  ['-', arithmetic(1, 2)],
  ['/', arithmetic(2, 2)],
  ['%', arithmetic(2, 2)],
  ['min', arithmetic(1, Infinity)],
  ['max', arithmetic(1, Infinity)],
  ['cat', { takes: ['string'], least: 1, most: Infinity, gives: 'string' }],
  ['substr', { takes: ['string', 'number'], least: 2, most: 3, gives: 'string' }],
]);

export const VALUE_OPERATORS = ['var', ...FUNCTIONS.keys()];

const TYPE_NAMES: Record<FieldType, string> = {
  string: 'text',
  number: 'a number',
  boolean: 'true or false',
  list: 'a list',
};

export function describeValue({ type, field, logic }: Value): string {
  if (field) return `${field} (${TYPE_NAMES[type]})`;
  return typeof logic === 'object' ? TYPE_NAMES[type] : `${quote(logic)} (${TYPE_NAMES[type]})`;
}

export function typeOfField(name: unknown, scope: Scope): FieldType | undefined {
  if (scope.inList) return name === '' ? 'string' : scope.refuse('Only { var: "" }, the item, can be read here.');
  const { fields, choices } = scope.vocabulary;
  const type = typeof name === 'string' ? fields.get(name) : undefined;
  if (typeof name !== 'string') return scope.refuse(`A field's name is needed here, not ${quote(name)}.`);
  if (type) {
    scope.fieldsRead.add(name);
    return type;
  }
  const isChoice = scope.isSelector && [...choices.values()].flat().includes(name);
  const hint = isChoice ? ` Put text in quotes: '${name}'.` : didYouMean(name, fields.keys());
  if (scope.vocabulary.isFound) return scope.refuse(`No job has ${quote(name)}.${hint}`);
  return scope.refuse(
    `The field ${quote(name)} is not declared.${hint} Declared fields: ${listOf([...fields.keys()])}.`,
  );
}

function fieldValue(operation: Operation, scope: Scope): Value | undefined {
  if (!scope.hasArguments(operation, 1, 2)) return undefined;
  const [name, fallback = null] = operation.args;
  const type = typeOfField(name, operation.at(0));
  if (!type) return undefined;
  const field = String(name);
  if (fallback === null) return { type, field, logic: { var: field }, guards: [{ '!==': [{ var: field }, null] }] };
  const substitute = valueOf(fallback, operation.at(1), type);
  return substitute && { type, field, logic: { var: [field, substitute.logic] }, guards: substitute.guards };
}

function functionValue(
  operation: Operation,
  { takes, least, most, gives }: Signature,
  scope: Scope,
): Value | undefined {
  if (!scope.hasArguments(operation, least, most)) return undefined;
  const args = operation.args.map((arg, index) => valueOf(arg, operation.at(index), takes[index] ?? takes.at(-1)));
  if (!args.every((arg) => arg !== undefined)) return undefined;
  return {
    type: gives,
    logic: { [operation.operator]: args.map((arg) => arg.logic) },
    guards: args.flatMap((arg) => arg.guards),
  };
}

function anyValue(node: unknown, scope: Scope): Value | undefined {
  if (typeof node === 'string') return { type: 'string', logic: node, guards: [] };
  if (typeof node === 'boolean') return { type: 'boolean', logic: node, guards: [] };
  if (typeof node === 'number' && Number.isFinite(node)) return { type: 'number', logic: node, guards: [] };
  if (typeof node !== 'object' || node === null || Array.isArray(node)) {
    return scope.refuse(
      `One value is needed here, not ${quote(node)}.${Array.isArray(node) ? ' For a list, use "in".' : ''}`,
    );
  }
  const operation = scope.open(node);
  if (!operation) return undefined;
  if (operation.operator === 'var') return fieldValue(operation, scope);
  const signature = FUNCTIONS.get(operation.operator);
  if (signature) return functionValue(operation, signature, scope);
  const hint = didYouMean(operation.operator, VALUE_OPERATORS);
  return scope.refuse(
    `${quote(operation.operator)} does not give a value.${hint} Use one of ${listOf(VALUE_OPERATORS)}.`,
  );
}

/** JsonLogic itself reads "48" as 48 beside a number, so a number in quotes is no mistake there. */
export function unquoted(value: Value, scope: Scope): Value {
  const number = typeof value.logic === 'string' && !scope.isSelector ? parseDecimal(value.logic) : undefined;
  return number === undefined ? value : { type: 'number', logic: number, guards: [] };
}

/** Undefined when the expression was refused. */
export function valueOf(node: unknown, scope: Scope, wanted?: FieldType): Value | undefined {
  const found = anyValue(node, scope);
  const value = found && wanted === 'number' ? unquoted(found, scope) : found;
  if (!value || !wanted || value.type === wanted) return value;
  return scope.refuse(`This must be ${TYPE_NAMES[wanted]}, not ${describeValue(value)}. Mend it or the field's type.`);
}
