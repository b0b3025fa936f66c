import type { Broker } from '../../farm/broker.ts';
import { jobInLetter } from '../../farm/envelope.ts';
import { scan } from '../../nats/stored.ts';
import { UsageError } from '../../job/errors.ts';
import { jobIdOf, type JobBytes, millisOf, type StoredMessage } from '../../job/message.ts';
import { type Reason, Refusal } from '../../job/reasons.ts';
import { compileCondition } from '../../rules/condition.ts';
import { readContent } from '../../rules/content.ts';
import { holds } from '../../rules/evaluate.ts';
import type { Condition, Facts, Farm } from '../../rules/farm.ts';
import { asPriority, readField } from '../../rules/fields.ts';
import { vocabularyOf } from '../../rules/vocabulary.ts';
import { letterOf, reasonOf } from './letter.ts';

export interface Filter {
  ids?: string[];
  reasons?: Reason[];
  /** Milliseconds since 1970. */
  since?: number;
  where?: string;
}

export interface Selected {
  letters: StoredMessage[];
  /** All that was read with them. */
  page: StoredMessage[];
}

const LETTER_FIELDS = ['reason', 'detail', 'from', 'route', 'host'] as const;

function conditionOf(selector: string, farm: Farm): Condition {
  const fields = new Map([...LETTER_FIELDS.map((name) => [name, 'string'] as const), ...vocabularyOf(farm).fields]);
  // A dead letter's tier may be anything.
  const compiled = compileCondition(selector, { fields, choices: new Map() });
  if ('condition' in compiled) return compiled.condition;
  throw new UsageError(compiled.problems.map(({ message }) => `--where: ${message}`).join('\n'));
}

/** Unlike the router, this reads on past a bad field, which counts as absent. */
function factsOf(letter: StoredMessage, job: JobBytes, { fields: wanted }: Condition, farm: Farm): Facts {
  const { seq: _, ...described } = letterOf(letter);
  const facts: Facts = described;
  const content = wanted.some((name) => name !== 'id' && farm.fields[name]) ? readContent(job) : undefined;
  for (const name of wanted) {
    const field = farm.fields[name];
    if (!field || !content || name === 'id') continue;
    const read = readField(content, name, field);
    const value = name === 'priority' && !(read instanceof Refusal) ? asPriority(read, farm.priorityScale) : read;
    const knownTier =
      name === 'tier' && typeof value === 'string'
        ? farm.tiers.find((tier) => tier.toLowerCase() === value.toLowerCase())
        : undefined;
    facts[name] = value instanceof Refusal ? undefined : (knownTier ?? value);
  }
  return facts;
}

/** The letters up to `lastSeq` that pass the filter, a page at a time. */
export async function* selectLetters(
  broker: Broker,
  farm: Farm,
  filter: Filter,
  lastSeq: number,
): AsyncGenerator<Selected> {
  const { names } = broker;
  const { reasons = [], since = 0, where } = filter;
  const condition = where === undefined ? undefined : conditionOf(where, farm);
  const ids = new Set(filter.ids?.map((id) => id.normalize()));
  const subject = names.dead(reasons.length === 1 ? (reasons[0] ?? '*') : '*');
  for await (const page of scan(broker, names.deadLetters, { to: lastSeq, subject })) {
    const letters: StoredMessage[] = [];
    for (const letter of page) {
      if (reasons.length > 1 && !reasons.some((reason) => reason === reasonOf(letter))) continue;
      if (millisOf(letter.time) < since || (ids.size > 0 && !ids.has(jobIdOf(letter).normalize()))) continue;
      if (!condition || holds(condition, factsOf(letter, await jobInLetter(broker, letter), condition, farm)))
        letters.push(letter);
    }
    yield { letters, page };
  }
}
