import type { Broker } from '../../farm/broker.ts';
import { jobInLetter } from '../../farm/envelope.ts';
import { HEADER, headerValue } from '../../job/headers.ts';
import { type JobBytes, jobIdOf, millisOf, type StoredMessage } from '../../job/message.ts';
import { Refusal } from '../../job/reasons.ts';
import { leaderInfo, scan } from '../../nats/stored.ts';
import { readContent } from '../../rules/content.ts';
import type { Rules } from '../../rules/decide.ts';
import type { Farm } from '../../rules/farm.ts';
import { asPriority, readField } from '../../rules/fields.ts';
import { factsOfJob, FilterNames, noteTypes, type RecordFacts, type SeenTypes } from '../../rules/selection.ts';
import { filterOf, type Selection } from '../selection.ts';
import { letterOf, reasonOf } from './letter.ts';

export interface Selected {
  letters: StoredMessage[];
  /** How many were read to find them. */
  read: number;
}

/** The dead letters that are there now and pass a filter, so that any that come later are left alone. */
export interface Letters {
  rules: Rules;
  /** When the dead-letter stream was created. */
  created: string;
  toRead: number;
  /** The given ids that no selected letter has had so far. */
  unmatched: Set<string>;
  select(): AsyncGenerator<Selected>;
}

function recordFactsOf(letter: StoredMessage, incoming: string, priority: string | undefined): RecordFacts {
  const { id, reason, detail, from, route, host } = letterOf(letter);
  const stream = from === incoming ? undefined : from;
  return {
    id: id.normalize(),
    state: 'dead',
    reason,
    detail,
    from,
    route,
    host,
    stream,
    priority: headerValue(letter.header, HEADER.priority) ?? priority,
  };
}

function statedPriority(job: JobBytes, { fields, priorityScale }: Farm): string | undefined {
  const stated = fields.priority && readField(readContent(job), 'priority', fields.priority);
  const priority = stated instanceof Refusal ? stated : asPriority(stated, priorityScale);
  return priority instanceof Refusal ? undefined : priority;
}

/** `since` counts from a job's dead-lettering here. It needs no router. */
export async function openLetters(broker: Broker, selection: Selection): Promise<Letters> {
  const { names } = broker;
  const { reasons, states, streams, since = 0, where, ids: given } = filterOf(selection);
  const { rules } = await broker.revisions.active();
  const subject = names.dead((reasons?.length === 1 && reasons[0]) || '*');
  const { created, state } = await leaderInfo(broker, names.deadLetters, subject);
  const pages = (): AsyncGenerator<StoredMessage[]> =>
    scan(broker, names.deadLetters, { to: states?.includes('dead') === false ? 0 : state.last_seq, subject });
  const seen: SeenTypes = new Map();
  if (where !== undefined)
    for await (const page of pages())
      for (const letter of page) noteTypes(seen, factsOfJob(await jobInLetter(broker, letter), rules.farm));
  const selector = where === undefined ? undefined : new FilterNames(rules.farm.fields, seen).compile(where);
  const ids = given && new Set(given.map((id) => id.normalize()));
  const unmatched = new Set(ids);
  const matches = async (letter: StoredMessage): Promise<boolean> => {
    const job = await jobInLetter(broker, letter);
    const priority = selector?.condition.fields.includes('priority') ? statedPriority(job, rules.farm) : undefined;
    return selector?.matches(recordFactsOf(letter, names.incoming, priority), factsOfJob(job, rules.farm)) ?? true;
  };
  async function* select(): AsyncGenerator<Selected> {
    for await (const page of pages()) {
      const letters: StoredMessage[] = [];
      for (const letter of page) {
        if (reasons && !reasons.some((reason) => reason === reasonOf(letter))) continue;
        if (streams && !streams.includes(headerValue(letter.header, HEADER.from) ?? '')) continue;
        if (
          millisOf(letter.time) < since ||
          (ids && !ids.has(jobIdOf(letter).normalize())) ||
          (selector && !(await matches(letter)))
        )
          continue;
        letters.push(letter);
        if (ids) unmatched.delete(jobIdOf(letter).normalize());
      }
      yield { letters, read: page.length };
    }
  }
  return {
    rules,
    created,
    unmatched,
    select,
    toRead: Object.values(state.subjects ?? {}).reduce((sum, letters) => sum + letters, 0),
  };
}
