import { type Headers, parseHeaders } from '../job/headers.ts';
import { messageOf } from '../job/errors.ts';
import type { JobBytes } from '../job/message.ts';
import { Refusal } from '../job/reasons.ts';
import { decodeText, printable, quote } from '../text/text.ts';

/** What can be read of a job. `json` is undefined when the body is of another type or unreadable. */
export interface Content {
  readonly headers: Headers;
  readonly text: string;
  readonly json: unknown;
  readonly malformed: Refusal | undefined;
}

const JSON_TYPE = /^[^;/]*(?:\/(?:[^;]*\+)?json\s*)?(?:;|$)/i;

/** A body is JSON unless its Content-Type names another type. */
export function isJsonType(contentType: string | undefined): boolean {
  return contentType === undefined || JSON_TYPE.test(contentType);
}

function malformed(headers: Headers, detail: string): Content {
  return { headers, text: '', json: undefined, malformed: new Refusal('malformed', detail) };
}

const JSON_SLIPS: [RegExp, string][] = [
  [/^[ \t]*```/m, 'This is a Markdown fence. Remove it.'],
  [
    /^\s*"?[^\s{}[\]#/][^{}[\]\n]{0,200}[,;\t]/,
    'This looks like CSV. Write each row as a JSON object on a line of its own.',
  ],
  [
    /"(?:[A-Za-z]:|\\\\[\w.-]+)\\[^\\]/,
    String.raw`A backslash in a path is written twice, as in "C:\\shots", or as "/".`,
  ],
  [/:\s*-?0\d/, 'A JSON number has no leading zero. Write 1, or "0001" in quotes.'],
  [
    /[:,[]\s*-?(?:NaN|Infinity)\b/,
    'JSON has no NaN or Infinity: send null (in Python, json.dumps with allow_nan=False finds them).',
  ],
  [/,\s*[}\]]/, 'JSON has no comma before a closing bracket.'],
  [/^[ \t]*(?:\/\/|#)/m, 'JSON has no comments.'],
];

function whyNotJson(text: string, error: unknown): string {
  if (text.trim() === '') return 'The body is empty. Send a JSON object, or name another type in Content-Type.';
  const hint =
    JSON_SLIPS.find(([pattern]) => pattern.test(text))?.[1] ?? 'Mend it, or name another type in Content-Type.';
  const lineAt = (position: string): string =>
    `at position ${position}, on its line ${text.slice(0, Number(position)).split('\n').length}`;
  const what = messageOf(error).replace(/at position (\d+).*/, (_, position: string) => lineAt(position));
  return `The body is not JSON (${printable(what, 160)}). ${hint}`;
}

export function readContent(job: JobBytes): Content {
  const headers = parseHeaders(job.header);
  if (headers.unreadable !== undefined) {
    const rule = 'A name is ASCII with no spaces, and a value has no line breaks.';
    return malformed(headers, `The header line ${quote(headers.unreadable)} cannot be read. ${rule}`);
  }
  if (!isJsonType(headers.valuesOf('content-type')?.[0]))
    return { headers, text: '', json: undefined, malformed: undefined };

  const text = decodeText(job.body);
  if (text === undefined) return malformed(headers, 'The body is not UTF-8 text. Save or encode it as UTF-8.');
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch (error) {
    return malformed(headers, whyNotJson(text, error));
  }
  if (!isContainer(json)) return malformed(headers, `The body is ${quote(json)}. Send a JSON object.`);
  return { headers, text, json, malformed: undefined };
}

function isContainer(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null;
}

function memberOf(container: Record<string, unknown>, key: string): unknown {
  if (!Object.hasOwn(container, key)) return undefined;
  return key === 'length' && Array.isArray(container) ? undefined : container[key];
}

export function valueAtPath(json: unknown, path: readonly string[]): unknown {
  let value = json;
  for (const key of path) value = isContainer(value) ? memberOf(value, key) : undefined;
  return value;
}

/** This runs on every key of a job that lacks a field, so most are ruled out by their length or first letter. */
function looksLike(found: string, wanted: string): boolean {
  if (found.length < wanted.length) return false;
  const [first, firstWanted] = [found.charCodeAt(0), wanted.charCodeAt(0)];
  if (first > 32 && first < 128 && firstWanted < 128 && (first | 32) !== (firstWanted | 32)) return false;
  const key = found.trim();
  return key.length === wanted.length && key.toLowerCase() === wanted.toLowerCase();
}

/** A key on the way to `path` that is missing as written but present in another letter case or with blanks. */
export function miswrittenKey(json: unknown, path: readonly string[]): { found: string; wanted: string } | undefined {
  let value = json;
  for (const wanted of path) {
    if (!isContainer(value)) return undefined;
    const next = memberOf(value, wanted);
    if (next === undefined && !Array.isArray(value)) {
      for (const found in value) if (looksLike(found, wanted)) return { found, wanted };
    }
    value = next;
  }
  return undefined;
}
