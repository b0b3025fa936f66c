import { sourceAt } from '../text/json-text.ts';
import { isPriority, type Priority, priorityOnScale } from '../job/priority.ts';
import { Refusal } from '../job/reasons.ts';
import { parseDecimal, quote } from '../text/text.ts';
import { type Content, miswrittenKey, valueAtPath } from './content.ts';
import type { Field, FieldType, FieldValue, Source } from './farm.ts';
import { describeSource } from './source.ts';

const MAX_ID_LENGTH = 256;

const EXPECTED: Record<FieldType, string> = {
  string: 'text',
  number: 'a number with no unit',
  boolean: 'true or false',
  list: 'a list of plain values',
};

const FLAGS = new Map([
  ...['true', 'yes', '1'].map((word) => [word, true] as const),
  ...['false', 'no', '0'].map((word) => [word, false] as const),
]);

function scalarText(value: unknown): string | undefined {
  if (typeof value === 'string') return value.trim();
  return typeof value === 'number' || typeof value === 'boolean' ? String(value) : undefined;
}

/** A present value as its declared type. Undefined when it is not of that type. */
export function asType(value: unknown, type: FieldType): FieldValue | undefined {
  if (type === 'number' && typeof value === 'number') return Number.isFinite(value) ? value : undefined;
  if (type === 'list' && Array.isArray(value)) {
    const items = value.map(scalarText);
    return items.every((item) => item !== undefined) ? items : undefined;
  }
  const text = scalarText(value);
  if (text === undefined || type === 'string') return text;
  if (type === 'number') return parseDecimal(text);
  if (type === 'boolean') return FLAGS.get(text.toLowerCase());
  return text.split(',').flatMap((item) => item.trim() || []);
}

/** What one source holds. `null` and blank text are absent. */
export function readSource(content: Content, source: Source, type: FieldType): unknown {
  if ('header' in source) {
    const values = content.headers.valuesOf(source.header);
    return (type === 'list' ? values?.join(',') : values?.[0]) || undefined;
  }
  const value = valueAtPath(content.json, source.path);
  if (typeof value === 'string') return value.trim() || undefined;
  // A double has lost the last digits of a 64-bit id.
  if (type === 'string' && typeof value === 'number' && !Number.isSafeInteger(value)) {
    return sourceAt(content.text, source.path);
  }
  return value ?? undefined;
}

/** Says so when an absent field is there under a key such as `Tier`, since ignoring that would misroute the job. */
export function miswritten(content: Content, field: Field): string | undefined {
  for (const source of field.from) {
    const key = 'path' in source ? miswrittenKey(content.json, source.path) : undefined;
    if (key) return `The body has the key ${quote(key.found)}: write it ${quote(key.wanted)}.`;
  }
  return undefined;
}

function firstPresent(content: Content, name: string, field: Field): FieldValue | Refusal | undefined {
  for (const source of field.from) {
    const found = readSource(content, source, field.type);
    if (found === undefined) continue;
    return (
      asType(found, field.type) ??
      new Refusal(
        'invalid-field',
        `${name} must be ${EXPECTED[field.type]}, but ${describeSource(source)} is ${quote(found)}.`,
      )
    );
  }
  return undefined;
}

export function readField(content: Content, name: string, field: Field): FieldValue | Refusal | undefined {
  const value = firstPresent(content, name, field);
  if (value !== undefined) return value;
  const slip = miswritten(content, field);
  return slip === undefined ? field.default : new Refusal('invalid-field', slip);
}

export function readId(content: Content, field: Field): string | Refusal | undefined {
  const id = content.headers.valuesOf('render-replay-of')?.[0] || firstPresent(content, 'id', field);
  if (id === undefined || id instanceof Refusal) return id;
  if (typeof id === 'string' && id.length <= MAX_ID_LENGTH && !/[\p{Cc}\p{Cs}]/u.test(id)) return id;
  return new Refusal('invalid-field', `id must be one line of at most ${MAX_ID_LENGTH} characters, not ${quote(id)}.`);
}

export function asPriority(value: FieldValue | undefined, scale: number): Priority | Refusal {
  if (value === undefined) return 'normal';
  const text = String(value).toLowerCase();
  if (isPriority(text)) return text;
  const number = parseDecimal(text);
  if (number !== undefined && number >= 0 && number <= scale) return priorityOnScale(number, scale);
  return new Refusal(
    'invalid-field',
    `priority must be high, normal, low or a number from 0 to ${scale} (priority_scale), not ${quote(value)}.`,
  );
}
