export const MAX_LIKE_LENGTH = 256;
const REMEMBERED_PATTERNS = 10_000;

type Matcher = (text: string) => boolean;

/** A pattern's characters between its `%`s. Null stands for `_`. */
function partsOf(pattern: string, escape: string): (string | null)[][] {
  const parts: (string | null)[][] = [[]];
  let escaped = false;
  for (const character of pattern) {
    if (escaped) parts.at(-1)?.push(character);
    else if (character === '%') parts.push([]);
    else if (character !== escape) parts.at(-1)?.push(character === '_' ? null : character);
    escaped = !escaped && character === escape;
  }
  return parts;
}

/** With no `_`, each part is found at the first place that it can be. */
function bySearch([first = '', ...middle]: string[]): Matcher {
  const last = middle.pop();
  if (last === undefined) return (text) => text === first;
  return (text) => {
    if (!text.startsWith(first) || !text.endsWith(last)) return false;
    let at = first.length;
    for (const part of middle) {
      const found = text.indexOf(part, at);
      if (found < 0) return false;
      at = found + part.length;
    }
    return at <= text.length - last.length;
  };
}

/**
 * A bit-parallel automaton: bit n of the state is set while the text so far can end just after the pattern's first n
 * characters. It reads each character once, so no text can make it backtrack.
 */
function byAutomaton(parts: (string | null)[][]): Matcher {
  const characters = parts.flat();
  const words = (characters.length >> 5) + 1;
  const bitsAt = (positions: number[]): Int32Array => {
    const bits = new Int32Array(words);
    for (const position of positions) bits[position >> 5] = (bits[position >> 5] ?? 0) | (1 << position);
    return bits;
  };
  const stepsOn = (character: string | null): Int32Array =>
    bitsAt(characters.flatMap((each, index) => (each === null || each === character ? index + 1 : [])));
  const steps = new Map(characters.map((character) => [character?.codePointAt(0), stepsOn(character)]));
  const [anyStep, loops] = [
    stepsOn(null),
    bitsAt(parts.slice(1).map((_, index) => parts.slice(0, index + 1).flat().length)),
  ];
  return (text) => {
    const state = bitsAt([0]);
    for (let at = 0, alive = 1; at < text.length; at++) {
      const code = text.codePointAt(at) ?? 0;
      if (code > 0xff_ff) at++;
      const step = steps.get(code) ?? anyStep;
      alive = 0;
      for (let word = 0, carry = 0; word < words; word++) {
        const bits = state[word] ?? 0;
        alive |= state[word] = (((bits << 1) | carry) & (step[word] ?? 0)) | (bits & (loops[word] ?? 0));
        carry = bits >>> 31;
      }
      if (alive === 0) return false;
    }
    return ((state[words - 1] ?? 0) & (1 << characters.length)) !== 0;
  };
}

const matchers = new Map<string, Matcher>();

/** SQL's LIKE. */
export function like(text: string, pattern: string, escape = ''): boolean {
  if (matchers.size >= REMEMBERED_PATTERNS) matchers.clear();
  const matcher = matchers.getOrInsertComputed(`${escape.length}${escape}${pattern}`, () => {
    const parts = partsOf(pattern, escape);
    return parts.flat().includes(null) ? byAutomaton(parts) : bySearch(parts.map((part) => part.join('')));
  });
  return matcher(text);
}
