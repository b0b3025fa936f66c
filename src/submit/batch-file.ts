import { isJson, membersOf, type Span, valueAt } from '../text/json-text.ts';

/** One job of an input, as it was written. */
export interface Entry {
  line: number;
  text: string;
}

function entriesAt(text: string, spans: Iterable<Span>): Entry[] {
  const entries: Entry[] = [];
  let line = 1;
  let nextBreak = text.indexOf('\n');
  for (const { start, end } of spans) {
    for (; nextBreak >= 0 && nextBreak < start; nextBreak = text.indexOf('\n', nextBreak + 1)) line++;
    entries.push({ line, text: text.slice(start, end) });
  }
  return entries;
}

function* valuesOf(text: string): Generator<Span> {
  for (let span = valueAt(text, 0); span.start < text.length; span = valueAt(text, span.end)) yield span;
}

/**
 * Splits JSON, a JSON array of jobs, JSON Lines, or indented jobs one after another. A list counts as jobs when it
 * starts with an object, so that a job which is itself a list, as Celery's are, stays whole.
 */
export function splitJobs(text: string): Entry[] {
  const first = valueAt(text, 0);
  const isOneValue = text.slice(first.end).trim() === '';
  const isListOfJobs = /^\s*\[\s*[{\]]/.test(text);
  if (isOneValue && isListOfJobs && isJson(text)) return entriesAt(text, membersOf(text, first));

  const lines = text
    .split(/\r\n?|\n/)
    .map((line, index) => ({ line: index + 1, text: line.trim() }))
    .filter((entry) => entry.text !== '');
  const isJobLine = ({ text: line }: Entry): boolean => /^[{[]/.test(line) && isJson(line);
  // A broken document must be refused whole: a line from inside it could pass for a job.
  const opensDocument = /^\s*(?:[{[]\s*?[\r\n]|\[\s*\{)/.test(text) || lines.some((line) => /^["}\]]/.test(line.text));
  const isJsonLines =
    lines[0] !== undefined && (isJobLine(lines[0]) || !opensDocument) && !(isOneValue && isJson(text));
  if (isJsonLines) return lines;
  const values = entriesAt(text, valuesOf(text));
  return values.every((value) => isJson(value.text)) ? values : [{ line: lines[0]?.line ?? 1, text: text.trim() }];
}
