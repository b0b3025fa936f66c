import { FarmError } from '../job/errors.ts';
import { isJson, skipBlanks, type Span, valueAt } from '../text/json-text.ts';
import { grouped } from '../text/text.ts';

/** Real jobs nest a few levels. Parsing takes hundreds of bytes for each. */
const MAX_DEPTH = 10_000;
/** No broker takes a larger job, so nothing larger is parsed. */
const MAX_JOB_BYTES = 64 * 1024 * 1024;

/** One job of an input, as it was written. */
export interface Entry {
  line: number;
  text: string;
}

/** Parsing is the check, and this is what makes it safe on any input. */
function isValue(text: string, { start, end, depth = 0 }: Span): boolean {
  if (depth > MAX_DEPTH)
    throw new FarmError(`It nests more than ${grouped(MAX_DEPTH)} levels deep, which no job does.`);
  return end - start <= MAX_JOB_BYTES && isJson(text.slice(start, end));
}

/** A list counts as jobs when it starts with an object, so that a job which is itself a list, as Celery's are, stays whole. */
const LIST_OF_JOBS = /\[\s*(?=[{\]])/y;
const AFTER_MEMBER = /\s*(?:,\s*(?!\])|(?=\]))/y;

const endOf = (pattern: RegExp, text: string, from: number): number | undefined => {
  pattern.lastIndex = from;
  return pattern.test(text) ? pattern.lastIndex : undefined;
};

/** The jobs in values that follow each other, lists of jobs included. Undefined where a list is broken. */
function* jobsIn(text: string): Generator<Span | undefined, void, void> {
  for (let at = skipBlanks(text, 0); at < text.length; at = skipBlanks(text, at)) {
    let member = endOf(LIST_OF_JOBS, text, at);
    if (member === undefined) {
      const value = valueAt(text, at);
      yield value;
      at = value.end;
      continue;
    }
    while (text[member] !== ']') {
      const value: Span = valueAt(text, member);
      member = endOf(AFTER_MEMBER, text, value.end);
      if (member === undefined || value.start >= text.length) return yield undefined;
      yield value;
    }
    at = member + 1;
  }
}

const isWhole = (text: string): boolean =>
  /^\s*[{[]/.test(text) && jobsIn(text).every((span) => span && isValue(text, span));

function* entriesIn(text: string, firstLine: number): Generator<Entry> {
  let [line, nextBreak] = [firstLine, text.indexOf('\n')];
  for (const { start, end } of jobsIn(text).filter((span) => span !== undefined)) {
    for (; nextBreak >= 0 && nextBreak < start; nextBreak = text.indexOf('\n', nextBreak + 1)) line++;
    yield { line, text: text.slice(start, end) };
  }
}

function* linesOf(text: string): Generator<Entry> {
  let line = 0;
  for (const [, content = ''] of text.matchAll(/([^\r\n]*)(?:\r\n?|\n|$)/g)) {
    line++;
    if (content.trim() !== '') yield { line, text: content.trim() };
  }
}

function* splitLines(text: string): Generator<Entry> {
  for (const entry of linesOf(text)) {
    const isOneObject = entry.text[0] === '{' && valueAt(entry.text, 0).end >= entry.text.length;
    if (!isOneObject && isWhole(entry.text)) yield* entriesIn(entry.text, entry.line);
    else yield entry;
  }
}

/**
 * Splits JSON Lines, or any row of jobs and arrays of jobs, indented or not. It checks before it returns, and then gives
 * one job at a time. Only ASCII matters to it, so `text` may be UTF-8 read as latin1.
 */
export function splitJobs(text: string): IteratorObject<Entry> {
  const [first] = linesOf(text);
  if (!first) return [].values();
  const isFirstWhole = isWhole(first.text);
  if (isFirstWhole && first.text.length === text.trim().length) return entriesIn(text, 1);
  // A broken document must be refused whole: a line from inside it could pass for a job.
  const opensDocument = /^\s*(?:[{[]\s*?[\r\n]|\[\s*\{)/.test(text) || /^[ \t]*["}\]]/m.test(text);
  if ((opensDocument || !isFirstWhole) && isWhole(text)) return entriesIn(text, 1);
  const isCsv = !/[{[]/.test(first.text) && /[,;\t]/.test(first.text) && !/^[#/]/.test(first.text);
  return !isCsv && (isFirstWhole || !opensDocument)
    ? splitLines(text)
    : [{ line: first.line, text: text.trim() }].values();
}
