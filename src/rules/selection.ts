import { UsageError } from '../job/errors.ts';
import type { JobBytes } from '../job/message.ts';
import { PRIORITIES } from '../job/priority.ts';
import { Refusal } from '../job/reasons.ts';
import { JOB_STATES } from '../job/record.ts';
import { didYouMean } from '../text/suggest.ts';
import { quote } from '../text/text.ts';
import { compileCondition } from './condition.ts';
import { readContent } from './content.ts';
import { holds } from './evaluate.ts';
import type { Condition, Facts, Farm, FieldType, FieldValue } from './farm.ts';
import { asType, readField } from './fields.ts';

/** What a selector can read of a job: the top-level texts and numbers of its body, and under `$name` its declared fields. */
export type JobFacts = Record<string, FieldValue>;

/** The types in which each of those names has been seen. */
export type SeenTypes = Map<string, Set<FieldType>>;

const MOST = { names: 64, characters: 512 };

/** What the record says. These names come first, and `body.host` reads the body's. */
export const RECORD_NAMES = ['id', 'state', 'stream', 'priority', 'route', 'host', 'from', 'reason', 'detail'] as const;
export type RecordFacts = Partial<Record<(typeof RECORD_NAMES)[number], string>>;

/** Unlike the router, this reads on past a bad field, which counts as absent. */
export function factsOfJob(job: JobBytes, { fields, tiers }: Pick<Farm, 'fields' | 'tiers'>): JobFacts {
  const content = readContent(job);
  const facts = Object.create(null) as JobFacts;
  const body = Array.isArray(content.json) ? [] : Object.entries(content.json ?? {});
  for (const [name, value] of body.slice(0, MOST.names)) {
    if (!/^[A-Za-z_]\w*$/.test(name)) continue;
    if (typeof value === 'string') facts[name] = value.trim().slice(0, MOST.characters).normalize();
    else if (typeof value === 'number' || typeof value === 'boolean') facts[name] = value;
  }
  for (const [name, field] of Object.entries(fields)) {
    const value = name === 'id' || name === 'priority' ? undefined : readField(content, name, field);
    if (value === undefined || value instanceof Refusal) continue;
    const tier =
      name === 'tier' ? tiers.find((known) => known.toLowerCase() === String(value).toLowerCase()) : undefined;
    facts[`$${name}`] = tier ?? (typeof value === 'string' ? value.slice(0, MOST.characters).normalize() : value);
  }
  return facts;
}

export function typeOf(value: FieldValue): FieldType {
  return Array.isArray(value) ? 'list' : (typeof value as FieldType);
}

export function noteTypes(seen: SeenTypes, facts: JobFacts): void {
  for (const [name, value] of Object.entries(facts)) seen.getOrInsertComputed(name, () => new Set()).add(typeOf(value));
}

const isRecordName = (name: string): name is keyof RecordFacts => RECORD_NAMES.some((known) => known === name);

/** The names that a filter may use on a farm's jobs, and where each is read. */
export class FilterNames {
  private readonly fields: Farm['fields'];
  private readonly seen: SeenTypes;

  constructor(fields: Farm['fields'], seen: SeenTypes) {
    this.fields = fields;
    this.seen = seen;
  }

  /** Its key among a job's facts. Undefined for a name of the record. */
  keyOf(name: string): string | undefined {
    if (isRecordName(name)) return undefined;
    return Object.hasOwn(this.fields, name) ? `$${name}` : name.replace(/^body\./, '');
  }

  valueOf(name: string, record: RecordFacts, facts: JobFacts): FieldValue | undefined {
    const key = this.keyOf(name);
    return key === undefined ? record[name as keyof RecordFacts] : Object.hasOwn(facts, key) ? facts[key] : undefined;
  }

  /** Whether a fact has been seen as this type alone. */
  isOnly(key: string, type: FieldType): boolean {
    return this.seen.get(key)?.size === 1 && this.seen.get(key)?.has(type) === true;
  }

  check(name: string, option: string): void {
    const names = [...this.types().keys()];
    if (!names.includes(name)) throw new UsageError(`${option}: No job has ${quote(name)}.${didYouMean(name, names)}`);
  }

  /** A body's key may be a number in one job and text in the next, so the selector decides which it is read as. */
  compile(selector: string): {
    condition: Condition;
    types: Map<string, FieldType>;
    matches(record: RecordFacts, facts: JobFacts): boolean;
  } {
    const [usual, text] = [this.types(), selector.normalize()];
    const choices = new Map<string, readonly string[]>([
      ['priority', PRIORITIES],
      ['state', JOB_STATES],
    ]);
    const loose = [...new Set(text.match(/(?:body\.)?\w+/g))]
      .filter((name) => usual.has(name) && this.seen.has(this.keyOf(name) ?? '') && !this.keyOf(name)?.startsWith('$'))
      .slice(0, 5);
    let firstProblems: string[] | undefined;
    for (let flipped = 0; flipped < 2 ** loose.length; flipped++) {
      const types = new Map(usual);
      for (const [index, name] of loose.entries())
        if (flipped & (1 << index)) types.set(name, usual.get(name) === 'string' ? 'number' : 'string');
      const compiled = compileCondition(text, { fields: types, choices, isFound: true });
      if ('condition' in compiled) return { ...compiled, types, matches: this.matcherOf(compiled.condition, types) };
      firstProblems ??= compiled.problems.map(({ message }) => `--where: ${message}`);
    }
    throw new UsageError(firstProblems?.join('\n'));
  }

  private matcherOf(
    condition: Condition,
    types: Map<string, FieldType>,
  ): (record: RecordFacts, facts: JobFacts) => boolean {
    return (record, facts) => {
      const body = Object.create(null) as Facts;
      const read: Facts = Object.assign(Object.create(null) as Facts, { body });
      for (const name of condition.fields) {
        const value = this.valueOf(name, record, facts);
        const typed = value === undefined ? undefined : asType(value, types.get(name) ?? 'string');
        if (name.startsWith('body.')) body[name.slice('body.'.length)] = typed;
        else read[name] = typed;
      }
      return holds(condition, read);
    };
  }

  private types(): Map<string, FieldType> {
    const inBodies = [...this.seen].flatMap(([key, types]): [string, FieldType][] =>
      key.startsWith('$') ? [] : [[key, types.has('string') ? 'string' : ([...types][0] ?? 'string')]],
    );
    return new Map([
      ...inBodies,
      ...Object.entries(this.fields).map(([name, { type }]) => [name, type] as const),
      ...RECORD_NAMES.map((name) => [name, 'string'] as const),
      ...inBodies.map(([name, type]) => [`body.${name}`, type] as const),
    ]);
  }
}
