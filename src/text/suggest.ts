import { distance } from 'fastest-levenshtein';
import { UsageError } from '../job/errors.ts';
import { listOf, quote } from './text.ts';

const LONGEST_NAME = 100;

/** The known name that `typed` is most likely a slip for. */
export function nearest(typed: string, known: Iterable<string>): string | undefined {
  if (typed.length > LONGEST_NAME) return undefined;
  const wanted = typed.trim().toLowerCase();
  let best: string | undefined;
  let bestDistance = Math.max(2, Math.floor(wanted.length / 4)) + 1;
  for (const name of known) {
    if (Math.abs(name.length - wanted.length) >= bestDistance) continue;
    const edits = distance(wanted, name.toLowerCase());
    if (edits < bestDistance && edits < name.length) [best, bestDistance] = [name, edits];
  }
  return best;
}

/** A sentence to append to a message, or nothing. */
export function didYouMean(typed: string, known: Iterable<string>): string {
  const name = nearest(typed, known);
  return name === undefined ? '' : ` Did you mean "${name}"?`;
}

/** A misspelt option would otherwise leave its default in force. */
export function checkOptionNames(options: object, known: readonly string[]): void {
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown === undefined) return;
  throw new UsageError(`There is no option ${quote(unknown)}.${didYouMean(unknown, known)} Options: ${listOf(known)}.`);
}
