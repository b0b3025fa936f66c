/**
 * SQL's LIKE as a bit-parallel automaton: bit n of the state is set while the text so far can end just after the
 * pattern's first n characters. It reads each character once, so no text can make it backtrack.
 */
interface Automaton {
  steps: Map<string, bigint>;
  anyStep: bigint;
  loops: bigint;
  accept: bigint;
  /** Set for the common patterns that need no automaton: text, or text followed by `%`. */
  prefix: string | undefined;
}

export const MAX_LIKE_LENGTH = 256;
const REMEMBERED_PATTERNS = 10_000;
const automata = new Map<string, Automaton>();

function build(pattern: string, escape: string): Automaton {
  const automaton: Automaton = { steps: new Map(), anyStep: 0n, loops: 0n, accept: 1n, prefix: '' };
  let escaped = false;
  for (const character of pattern) {
    if (!escaped && character === escape) {
      escaped = true;
      continue;
    }
    if (!escaped && character === '%') {
      automaton.loops |= automaton.accept;
      continue;
    }
    automaton.accept <<= 1n;
    if (!escaped && character === '_') automaton.anyStep |= automaton.accept;
    else automaton.steps.set(character, (automaton.steps.get(character) ?? 0n) | automaton.accept);
    const plain = automaton.prefix !== undefined && !automaton.loops && !automaton.anyStep;
    automaton.prefix = plain ? automaton.prefix + character : undefined;
    escaped = false;
  }
  return automaton;
}

export function like(text: string, pattern: string, escape = ''): boolean {
  const key = `${escape.length}${escape}${pattern}`;
  let automaton = automata.get(key);
  if (!automaton) {
    if (automata.size >= REMEMBERED_PATTERNS) automata.clear();
    automata.set(key, (automaton = build(pattern, escape)));
  }
  const { steps, anyStep, loops, accept, prefix } = automaton;
  if (prefix !== undefined) return loops ? text.startsWith(prefix) : text === prefix;
  let state = 1n;
  for (const character of text) {
    state = ((state << 1n) & (anyStep | (steps.get(character) ?? 0n))) | (state & loops);
    if (state === 0n) return false;
  }
  return (state & accept) !== 0n;
}
