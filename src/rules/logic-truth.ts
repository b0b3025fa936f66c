import { didYouMean } from '../text/suggest.ts';
import { listOf, quote } from '../text/text.ts';
import type { Logic } from './farm.ts';
import { allOf, equality, guarded, likeness, membership, negated, ordering, type Truth } from './logic-comparison.ts';
import type { Operation, Scope } from './logic-scope.ts';
import { describeValue, typeOfField, VALUE_OPERATORS, valueOf } from './logic-value.ts';

type Compiler = (operation: Operation, scope: Scope) => Truth | undefined;

const UNKNOWN: Truth = { yes: false, no: false };

const partsOf = ({ args, at }: Operation): Truth[] => args.map((arg, index) => truthOf(arg, at(index)));

const conjunction: Compiler = (operation, scope) =>
  scope.hasArguments(operation, 1, Infinity) ? allOf(partsOf(operation)) : undefined;

const disjunction: Compiler = (operation, scope) =>
  scope.hasArguments(operation, 1, Infinity) ? negated(allOf(partsOf(operation).map(negated))) : undefined;

const truthiness: Compiler = (operation, scope) => {
  if (!scope.hasArguments(operation, 1)) return undefined;
  const truth = truthOf(operation.args[0], operation.at(0), !scope.isSelector);
  return operation.operator === '!' ? negated(truth) : truth;
};

/** An unknown test makes the whole choice unknown, so that an absent field cannot pick the `else`. */
const choice: Compiler = (operation, scope) => {
  const [test, then, otherwise] = scope.hasArguments(operation, 3) ? partsOf(operation) : [];
  if (!test || !then || !otherwise) return undefined;
  const pick = (side: keyof Truth): Logic => ({ if: [test.yes, then[side], test.no, otherwise[side], false] });
  return { yes: pick('yes'), no: pick('no') };
};

const missing: Compiler = (operation, scope) => {
  const { operator, args, at } = operation;
  const names = operator === 'missing' ? (Array.isArray(args[0]) ? args[0] : args) : args[1];
  if (!Array.isArray(names) || names.length === 0 || (operator === 'missing_some' && typeof args[0] !== 'number')) {
    return scope.refuse('Write { missing: [field, …] } or { missing_some: [1, [field, …]] }.');
  }
  for (const name of names) typeOfField(name, at(0));
  const fields = names.map(String);
  const test: Logic = operator === 'missing' ? { missing: fields } : { missing_some: [Number(args[0]), fields] };
  return guarded({ '!!': [test] }, []);
};

const overList: Compiler = (operation, scope) => {
  if (!scope.hasArguments(operation, 2)) return undefined;
  const list = valueOf(operation.args[0], operation.at(0), 'list');
  const test = truthOf(operation.args[1], operation.at(1).overItems());
  return list && guarded({ [operation.operator]: [list.logic, test.yes] }, [list]);
};

const COMPILERS = new Map<string, Compiler>(
  (
    [
      [['and'], conjunction],
      [['or'], disjunction],
      [['==', '===', '!=', '!=='], equality],
      [['<', '<=', '>', '>='], ordering],
      [['!', '!!'], truthiness],
      [['in'], membership],
      [['like'], likeness],
      [['if', '?:'], choice],
      [['missing', 'missing_some'], missing],
      [['some', 'all', 'none'], overList],
    ] as const
  ).flatMap(([operators, compiler]) => operators.map((operator) => [operator, compiler] as const)),
);

const SPELLINGS = new Map([
  ['=', '=='],
  ['<>', '!='],
  ['=>', '>='],
  ['=<', '<='],
  ['not', '!'],
]);

function unknownOperator(operator: string, scope: Scope): undefined {
  const known = [...COMPILERS.keys()];
  const spelling = SPELLINGS.get(operator);
  const hint = spelling ? ` Write "${spelling}".` : didYouMean(operator, known) || ` Use one of ${listOf(known)}.`;
  return scope.refuse(`${quote(operator)} is not an operator that a route can use.${hint}`);
}

/** Compiles a condition. Mistakes go to `scope`. With `anyType`, a value counts as JsonLogic's truthiness has it. */
export function truthOf(node: unknown, scope: Scope, anyType = false): Truth {
  if (typeof node === 'boolean') return { yes: node, no: !node };
  const operation = scope.open(node);
  if (!operation) return UNKNOWN;
  const compiler = COMPILERS.get(operation.operator);
  if (compiler) return compiler(operation, scope) ?? UNKNOWN;
  if (!VALUE_OPERATORS.includes(operation.operator)) return unknownOperator(operation.operator, scope) ?? UNKNOWN;
  const value = valueOf(node, scope);
  if (value && (anyType || value.type === 'boolean')) return guarded({ '!!': [value.logic] }, [value]);
  if (value) scope.refuse(`A condition is needed here, not ${describeValue(value)}. Compare it with something.`);
  return UNKNOWN;
}
