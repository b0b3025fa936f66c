import { millisOf } from '../../job/message.ts';
import { type Letter, letterOf, reasonOf } from './letter.ts';
import type { Selected } from './select.ts';

export interface Group {
  reason: string;
  count: number;
  oldest: string;
  /** The newest, newest first. */
  letters: Letter[];
}

/** Groups by reason, largest first, keeping `shown` letters of each. */
export async function groupLetters(
  selected: AsyncIterable<Selected>,
  shown: number,
): Promise<{ total: number; reasons: Group[] }> {
  const groups = new Map<string, Group>();
  for await (const { letters } of selected) {
    for (const [reason, own] of Map.groupBy(letters, reasonOf)) {
      const oldest = new Date(millisOf(own[0]?.time ?? '')).toISOString();
      const group = groups.getOrInsert(reason, { reason, count: 0, oldest, letters: [] });
      group.count += own.length;
      group.letters = [...own.toReversed().slice(0, shown).map(letterOf), ...group.letters].slice(0, shown);
    }
  }
  const reasons = [...groups.values()].toSorted((a, b) => b.count - a.count);
  return { total: reasons.reduce((sum, { count }) => sum + count, 0), reasons };
}
