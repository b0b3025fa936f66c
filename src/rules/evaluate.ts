import jsonLogic, { type RulesLogic } from 'json-logic-js';
import type { Condition, Facts } from './farm.ts';
import { like } from './like.ts';

jsonLogic.add_operation('like', like);

export function holds(condition: Condition, facts: Facts): boolean {
  return jsonLogic.truthy(jsonLogic.apply(condition.logic as RulesLogic, facts));
}
