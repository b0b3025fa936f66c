import type { Facts, Logic } from './farm.ts';

const ORDERS = new Set(['<', '<=', '>', '>=']);
const EQUALITIES = new Set(['===', '!==']);

const isNode = (logic: Logic | undefined): logic is Record<string, Logic> =>
  typeof logic === 'object' && logic !== null && !Array.isArray(logic);

/** The constants that `name` is compared with. Undefined if it is read in any other way. */
function constantsFor(name: string, logic: Logic): Logic[] | undefined {
  if (typeof logic !== 'object' || logic === null) return [];
  if (isNode(logic)) {
    const [[operator, args] = ['', null]] = Object.entries(logic);
    if (operator === 'var') return [args].flat()[0] === name ? undefined : constantsFor(name, args);
    const isList = operator === 'in' && Array.isArray(args) && Array.isArray(args[1]);
    const others = [args].flat(2).filter((arg) => !isNode(arg) || arg.var !== name);
    const isComparison = ORDERS.has(operator)
      ? others.every((arg) => typeof arg === 'number')
      : (EQUALITIES.has(operator) || isList) && others.every((arg) => typeof arg !== 'object' || arg === null);
    return isComparison ? others : constantsFor(name, args);
  }
  const parts = logic.map((part) => constantsFor(name, part));
  return parts.every((part) => part !== undefined) ? parts.flat() : undefined;
}

/**
 * Maps a field's values so that two get the same class only if these conditions cannot tell them apart. A frame's
 * number differs in every job, and the side of each threshold that it lies on seldom does.
 */
export function classifierFor(name: string, conditions: Logic[]): (value: Facts[string]) => unknown {
  const constants = constantsFor(name, conditions);
  if (!constants) return (value) => value;
  const known = new Set(constants);
  const bounds = [...known].filter((constant) => typeof constant === 'number').toSorted((a, b) => a - b);
  return (value) => {
    if (typeof value === 'string') return known.has(value) ? value : 0;
    if (typeof value !== 'number') return value;
    let [low, high] = [0, bounds.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((bounds[middle] ?? 0) < value) low = middle + 1;
      else high = middle;
    }
    return low * 2 + Number(bounds[low] === value);
  };
}
