import {
  Composer,
  type CST,
  type Document,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  Parser,
  visit,
} from 'yaml';
import { messageOf } from '../job/errors.ts';
import { quote } from '../text/text.ts';
import type { Path, Problems, Within } from './problems.ts';

const MAX_DEPTH = 100;
const MAX_ALIASES = 2000;
const MAX_VALUES = 200_000;
const MAX_EXPANDED_CHARACTERS = 4_000_000;

const NEEDS_QUOTES = new Set(['BAD_SCALAR_START', 'BLOCK_AS_IMPLICIT_KEY']);

type Report = (offset: number, message: string) => undefined;

/** Lexes by hand only to stop at the nesting limit, before the recursive steps that follow could overflow. */
function tokenize(text: string, lines: LineCounter, report: Report): CST.Token[] | undefined {
  const parser = new Parser(lines.addNewLine);
  const tokens: CST.Token[] = [];
  lines.addNewLine(0);
  for (const lexeme of new Lexer().lex(text)) {
    tokens.push(...parser.next(lexeme));
    if (parser.stack.length > MAX_DEPTH) return report(parser.offset, `The file may nest ${MAX_DEPTH} levels deep.`);
  }
  return [...tokens, ...parser.end()];
}

/** Reports what YAML accepts but reads differently than its author meant. Returns how many aliases there are. */
function reportSurprises(document: Document, text: string, report: Report): number {
  let aliases = 0;
  visit(document, {
    Node(_, node) {
      const start = node.range?.[0] ?? 0;
      if (isAlias(node)) aliases++;
      else if (node.tag && node.tag !== 'tag:yaml.org,2002:str') {
        const mend = 'Put the operator in quotes, as in { "!": … } or { "!=": … }.';
        report(text.lastIndexOf('!', start), `YAML reads an unquoted "!" as a tag and drops it. ${mend}`);
      }
      if (!isMap(node)) return;
      const seen = new Set<string>();
      for (const { key } of node.items) {
        const name = String(isScalar(key) ? key.value : key);
        const at = (isNode(key) ? key.range?.[0] : undefined) ?? start;
        if (seen.has(name)) report(at, `The key ${quote(name)} is repeated. Keep one.`);
        if (name === '__proto__') report(at, 'The key "__proto__" cannot be used. Rename it.');
        seen.add(name);
      }
    },
  });
  return aliases;
}

const INVISIBLE_CAUSES: [RegExp, string][] = [
  [/^ *\t/m, 'This line is indented with a tab. Use spaces.'],
  [/\u00a0/, 'This is a no-break space. Type a plain one.'],
  [/^```/m, 'This is a Markdown fence. Remove it.'],
];

/** YAML's own error often lies lines away from these, and does not name them. */
function reportInvisibleCauses(text: string, report: Report): void {
  for (const [pattern, message] of INVISIBLE_CAUSES) {
    const at = text.search(pattern);
    if (at >= 0) report(at, message);
  }
}

/** A tier or a default written as 4.10 must not become "4.1". Settings that want a number read it from text too. */
function keepNumbersAsWritten(document: Document): void {
  visit(document, {
    Pair: (_, { key }) => (isScalar(key) && (key.value === 'when' || key.value === 'job') ? visit.SKIP : undefined),
    Scalar(_, scalar) {
      if (typeof scalar.value === 'number' && String(scalar.value) !== scalar.source) scalar.value = scalar.source;
    },
  });
}

/** Aliases share their values, so a small file can stand for a huge or endless one. */
function expandsWithinLimits(root: unknown): boolean {
  let values = 0;
  let characters = 0;
  const fits = (value: unknown, depth: number): boolean => {
    if (typeof value === 'string') characters += value.length;
    if (++values > MAX_VALUES || characters > MAX_EXPANDED_CHARACTERS || depth > MAX_DEPTH) return false;
    return typeof value !== 'object' || value === null || Object.values(value).every((item) => fits(item, depth + 1));
  };
  return fits(root, 0);
}

/** The offset of the deepest node on `path` that the file has. */
function offsetOf(document: Document, text: string, path: Path, within: Within | undefined): number {
  let node: unknown = document.contents;
  let key: unknown;
  for (const step of path) {
    if (isAlias(node)) node = node.resolve(document);
    const pair = isMap(node)
      ? node.items.find((item) => isScalar(item.key) && String(item.key.value) === step)
      : undefined;
    const next: unknown = pair?.value ?? pair?.key ?? (isSeq(node) ? node.items[Number(step)] : undefined);
    if (next === undefined) break;
    [node, key] = [next, pair?.key];
  }
  const target = within === 'key' ? (key ?? node) : node;
  const [start = 0, end = 0] = isNode(target) ? (target.range ?? []) : [];
  if (typeof within !== 'number' || !isScalar(target)) return start;
  // Folding and escapes move the characters of a selector: then its start has to do.
  const valueAt = text.slice(start, end).indexOf(String(target.value).trimEnd());
  return valueAt < 0 ? start : start + valueAt + within;
}

/** The file as plain values, or undefined when it cannot be read that far. Teaches `problems` to locate paths. */
export function readYaml(text: string, problems: Problems): { value: unknown } | undefined {
  const lines = new LineCounter();
  const placeOf = (offset: number): { line: number; column: number } => {
    const { line, col } = lines.linePos(offset);
    return { line, column: col };
  };
  const report: Report = (offset, message) => {
    problems.add('error', placeOf(offset), message);
  };

  const tokens = tokenize(text, lines, report);
  if (!tokens) return undefined;
  // YAML takes these for part of a key, and may find no error.
  const hardIndent = text.search(/^ *\u00a0\s*[^\s#]/m);
  if (hardIndent >= 0)
    return report(
      hardIndent,
      'This line is indented with no-break spaces, as text from a web page may be. Type plain ones.',
    );
  const documents = [...new Composer({ merge: true, uniqueKeys: false, logLevel: 'error' }).compose(tokens, true)];
  const [document, another] = documents.filter(
    ({ contents }) => contents && !(isScalar(contents) && contents.value === null),
  );
  if (!document) return report(0, 'The file is empty. It needs tiers, streams and routes.');
  if (another) report(another.range[0], 'A second YAML document starts here. Remove the "---".');

  for (const { pos, message, code } of document.errors.slice(0, 20))
    report(
      pos[0],
      `This is not valid YAML: ${message}.${NEEDS_QUOTES.has(code) ? ' Put the text or the operator in quotes.' : ''}`,
    );
  if (document.errors.length > 0) reportInvisibleCauses(text, report);
  const aliases = reportSurprises(document, text, report);
  if (document.errors.length > 0) return undefined;
  if (aliases > MAX_ALIASES) return report(0, `The file may have ${MAX_ALIASES} aliases.`);
  keepNumbersAsWritten(document);
  problems.locate = (path, within) => placeOf(offsetOf(document, text, path, within));
  try {
    const value: unknown = document.toJS({ maxAliasCount: MAX_VALUES / 10 });
    if (expandsWithinLimits(value)) return { value };
    return report(0, `With its aliases expanded, the file is too large: it may hold ${MAX_VALUES} values.`);
  } catch (error) {
    return report(0, `An alias cannot be expanded: ${messageOf(error)}.`);
  }
}
