import jsonLogic, { type RulesLogic } from 'json-logic-js';
import type { Condition, Facts, Logic } from './farm.ts';
import { like } from './like.ts';

jsonLogic.add_operation('like', like);

function isGuard(logic: Logic): boolean {
  const args = typeof logic === 'object' && logic !== null && !Array.isArray(logic) ? logic['!=='] : undefined;
  return Array.isArray(args) && args[1] === null;
}

/** The same condition for a job that has all its fields. It takes half the time to evaluate. */
export function withoutGuards(logic: Logic): Logic {
  if (Array.isArray(logic)) return logic.map(withoutGuards);
  if (typeof logic !== 'object' || logic === null) return logic;
  if (Array.isArray(logic.and)) {
    const tests = logic.and.filter((part) => !isGuard(part)).map(withoutGuards);
    return tests.length > 1 ? { and: tests } : (tests[0] ?? true);
  }
  return Object.fromEntries(Object.entries(logic).map(([operator, args]) => [operator, withoutGuards(args)]));
}

export function holds(condition: Pick<Condition, 'logic'>, facts: Facts): boolean {
  return jsonLogic.truthy(jsonLogic.apply(condition.logic as RulesLogic, facts));
}
