import { PRIORITIES } from '../job/priority.ts';
import type { Farm } from './farm.ts';
import type { Vocabulary } from './logic-scope.ts';

export function vocabularyOf({ tiers, fields }: Pick<Farm, 'tiers' | 'fields'>): Vocabulary {
  const choices = new Map<string, readonly string[]>([['priority', PRIORITIES]]);
  if (tiers.length > 0) choices.set('tier', tiers);
  return { fields: new Map(Object.entries(fields).map(([name, { type }]) => [name, type])), choices };
}
