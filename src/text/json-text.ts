/** Finds values in JSON text without parsing them, so that 64-bit numbers and `24.0` stay as they were written. */

export interface Span {
  start: number;
  end: number;
  /** How deep it nests. */
  depth?: number;
}

export interface Member extends Span {
  /** An object's key, or a list's index. */
  key: string;
}

function endOfString(text: string, open: number): number {
  let at = open + 1;
  while (at < text.length && text[at] !== '"') at += text[at] === '\\' ? 2 : 1;
  return at + 1;
}

const SCALAR_END = /[\s,\]}]|$/g;
const BLANKS = /\s*/y;
const SEPARATORS = /[\s,:]*/y;

function skip(pattern: RegExp, text: string, from: number): number {
  pattern.lastIndex = from;
  return pattern.test(text) ? pattern.lastIndex : text.length;
}

export const skipBlanks = (text: string, from: number): number => skip(BLANKS, text, from);

/** The value that starts at or after `from`. In text that is not JSON, it ends where its brackets balance. */
export function valueAt(text: string, from: number): Span {
  const start = skip(BLANKS, text, from);
  if (text[start] === '"') return { start, end: endOfString(text, start) };
  if (text[start] !== '{' && text[start] !== '[') {
    SCALAR_END.lastIndex = start + 1;
    return { start, end: SCALAR_END.exec(text)?.index ?? text.length };
  }
  let [depth, deepest] = [0, 0];
  let at = start;
  do {
    const character = text[at];
    if (character === '{' || character === '[') deepest = Math.max(deepest, ++depth);
    else if (character === '}' || character === ']') depth--;
    at = character === '"' ? endOfString(text, at) : at + 1;
  } while (depth > 0 && at < text.length);
  return { start, end: at, depth: deepest };
}

/** The members of an object or list in valid JSON. A scalar has none. */
export function* membersOf(text: string, container: Span): Generator<Member> {
  const isObject = text[container.start] === '{';
  if (!isObject && text[container.start] !== '[') return;
  let at = skip(BLANKS, text, container.start + 1);
  for (let index = 0; at < container.end - 1; index++) {
    let key = String(index);
    if (isObject) {
      const end = endOfString(text, at);
      key = String(JSON.parse(text.slice(at, end)));
      at = skip(SEPARATORS, text, end);
    }
    const value = valueAt(text, at);
    yield { key, ...value };
    at = skip(SEPARATORS, text, value.end);
  }
}

/** The last of repeated keys counts, as in `JSON.parse`. */
function memberOf(text: string, container: Span, key: string): Span | undefined {
  let found: Span | undefined;
  for (const member of membersOf(text, container)) if (member.key === key) found = member;
  return found;
}

export function sourceAt(text: string, path: readonly string[]): string | undefined {
  let span: Span | undefined = valueAt(text, 0);
  for (const key of path) span &&= memberOf(text, span, key);
  return span && text.slice(span.start, span.end);
}

/** Sets one value and leaves every other character. Undefined when the path leads through a scalar or off a list. */
export function withValue(text: string, path: readonly string[], json: string): string | undefined {
  let span = valueAt(text, 0);
  for (const [depth, key] of path.entries()) {
    const member = memberOf(text, span, key);
    if (member) {
      span = member;
      continue;
    }
    if (text[span.start] !== '{') return undefined;
    const value = path.slice(depth + 1).reduceRight((inner, name) => `{${JSON.stringify(name)}:${inner}}`, json);
    const comma = membersOf(text, span).next().done ? '' : ',';
    return `${text.slice(0, span.end - 1)}${comma}${JSON.stringify(key)}:${value}${text.slice(span.end - 1)}`;
  }
  return text.slice(0, span.start) + json + text.slice(span.end);
}

export function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
