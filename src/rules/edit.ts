import { UsageError } from '../job/errors.ts';
import { headerLine, isValidHeader, isReservedHeader } from '../job/headers.ts';
import { isJson, withValue } from '../text/json-text.ts';
import { nearest } from '../text/suggest.ts';
import { quote } from '../text/text.ts';
import { type Content, valueAtPath } from './content.ts';
import type { Farm, FieldType, Source } from './farm.ts';
import { asType } from './fields.ts';
import { parseSource } from './source.ts';

/** A new value for one field: `text` in a header, `json` in the body. */
export interface Edit {
  name: string;
  sources: Source[];
  text: string;
  json: string;
}

/** A number goes in as it was typed, so that all its digits stay. */
function jsonFor(name: string, text: string, type: FieldType | undefined): string {
  if (type === 'string') return JSON.stringify(text);
  if (type === undefined) return isJson(text) ? text : JSON.stringify(text);
  if (text === 'null' || (type === 'list' && text.startsWith('[') && isJson(text))) return text;
  const value = asType(text, type);
  if (value === undefined) throw new UsageError(`--set ${name} needs a value of type ${type}, not ${quote(text)}.`);
  return type === 'number' && isJson(text) ? text : JSON.stringify(value);
}

/** `name` is a declared field, a source such as `header.X-Show`, or a path in the body. */
export function editOf(name: string, text: string, { fields }: Farm): Edit {
  const field = Object.hasOwn(fields, name) ? fields[name] : undefined;
  const source = parseSource(name) ?? parseSource(`body.${name}`);
  if (!field && !source)
    throw new UsageError(`--set cannot tell what ${quote(name)} is. Name a field, body.a.b or header.<name>.`);
  const meant = field
    ? undefined
    : nearest(
        name,
        Object.keys(fields).filter((known) => known.length > 4 || known === name.toLowerCase()),
      );
  if (meant) throw new UsageError(`--set ${name} is not a field. Did you mean "${meant}"? If not, write body.${name}.`);
  const sources = field?.from ?? (source ? [source] : []);
  if (!isValidHeader('name', text) && sources.some((each) => 'header' in each))
    throw new UsageError(`--set ${name} needs one line.`);
  return { name, sources, text, json: jsonFor(name, text, field?.type) };
}

/** Every source that holds the field, so that they cannot disagree; else the body if it can be, else a header. */
function targetsOf({ sources }: Edit, { headers, json }: Content): Source[] {
  const usable = sources.filter((source) =>
    'header' in source ? !isReservedHeader(source.header) : json !== undefined,
  );
  const present = usable.filter((source) =>
    'header' in source ? headers.valuesOf(source.header) !== undefined : valueAtPath(json, source.path) !== undefined,
  );
  const fallback = usable.find((source) => 'path' in source) ?? usable[0];
  return present.length > 0 ? present : fallback ? [fallback] : [];
}

/** The job's own header lines and body with only the named values changed. Undefined if one has no place in it. */
export function edited(
  content: Content,
  body: Uint8Array,
  edits: readonly Edit[],
): { lines: string; body: Uint8Array } | undefined {
  let lines = content.headers.ownLines;
  let text: string | undefined;
  for (const edit of edits) {
    const targets = targetsOf(edit, content);
    if (targets.length === 0) return undefined;
    for (const target of targets) {
      if ('path' in target) {
        // Unlike `content.text`, this keeps a byte-order mark.
        text = withValue(text ?? Buffer.from(body).toString(), target.path, edit.json);
        if (text === undefined) return undefined;
        continue;
      }
      const all = lines.split(/(?<=\r\n)/);
      const isTarget = (line: string): boolean => line.toLowerCase().startsWith(`${target.header}:`);
      const name = all.find(isTarget)?.slice(0, target.header.length) ?? target.header;
      lines = all.filter((line) => !isTarget(line)).join('') + headerLine(name, edit.text);
    }
  }
  return { lines, body: text === undefined ? body : Buffer.from(text) };
}
