import { HEADER, headerValue } from '../../job/headers.ts';
import { jobIdOf, millisOf, type StoredMessage } from '../../job/message.ts';
import { printable } from '../../text/text.ts';
import { type Letter, letterOf, reasonOf } from './letter.ts';
import type { Selected } from './select.ts';

const MOST_CAUSES = 50;
const SOUNDS_WRONG = /error|fail|cannot|can't|unable|no such|no space|not found|missing|denied|out of|exception|fatal/i;

export interface Cause {
  /** With `#` for each number. */
  cause: string;
  count: number;
  /** The newest job with it. */
  example: string;
}

export interface ReasonGroup {
  reason: string;
  count: number;
  oldest: string;
  /** Most common first. */
  causes: Cause[];
  /** The newest, newest first. */
  letters: Letter[];
}

/** What went wrong, the same for each frame that it went wrong with. */
export function causeOfLetter({ header }: StoredMessage): string {
  const lines = [HEADER.stdout, HEADER.stderr].map((name) =>
    (JSON.parse(headerValue(header, name) ?? '""') as string).split('\n').filter((line) => line.trim()),
  );
  const telling = lines.flat().findLast((line) => SOUNDS_WRONG.test(line)) ?? lines[1]?.at(-1);
  const detail = (headerValue(header, HEADER.detail) ?? '').replace(/^No attempts are left after .*? The last: /, '');
  const general = (text: string): string =>
    printable(text.trim().replaceAll(/(?<!exited with \d*)(?:0x[\da-f]+|\d+(?:[.:]\d+)*)/gi, '#'), 200);
  return telling === undefined ? general(detail) : `${general(detail)} ${general(telling)}`;
}

/** Groups by reason and within that by cause, largest first, keeping `shown` letters of each reason. */
export async function groupLetters(
  selected: AsyncIterable<Selected>,
  shown: number,
): Promise<{ total: number; reasons: ReasonGroup[] }> {
  const groups = new Map<string, Omit<ReasonGroup, 'causes'> & { causes: Map<string, Cause> }>();
  for await (const { letters } of selected) {
    for (const [reason, own] of Map.groupBy(letters, reasonOf)) {
      const oldest = new Date(millisOf(own[0]?.time ?? '')).toISOString();
      const group = groups.getOrInsert(reason, { reason, count: 0, oldest, causes: new Map(), letters: [] });
      group.count += own.length;
      group.letters = [...own.toReversed().slice(0, shown).map(letterOf), ...group.letters].slice(0, shown);
      for (const letter of own) {
        const found = causeOfLetter(letter);
        const cause = group.causes.size < MOST_CAUSES || group.causes.has(found) ? found : 'Other causes.';
        group.causes.set(cause, { cause, count: (group.causes.get(cause)?.count ?? 0) + 1, example: jobIdOf(letter) });
      }
    }
  }
  const largestFirst = (a: { count: number }, b: { count: number }): number => b.count - a.count;
  const reasons = [...groups.values()]
    .map((group) => ({ ...group, causes: [...group.causes.values()].toSorted(largestFirst) }))
    .toSorted(largestFirst);
  return { total: reasons.reduce((sum, { count }) => sum + count, 0), reasons };
}
