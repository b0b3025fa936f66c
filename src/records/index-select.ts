import type { SQLInputValue } from 'node:sqlite';
import { UsageError } from '../job/errors.ts';
import { acceptedMillisOf, incomingSeqOf } from '../job/message.ts';
import { shelfOf } from '../job/priority.ts';
import { isOpen, type JobRecord, type JobState } from '../job/record.ts';
import type { Logic } from '../rules/farm.ts';
import { FilterNames, type JobFacts } from '../rules/selection.ts';
import { grouped } from '../text/text.ts';
import type { Filter, Group, Listed, Paging, Surroundings } from './filter.ts';
import type { IndexFacts } from './index-facts.ts';
import { type IndexTable, keyOf } from './index-table.ts';

const MOST_GROUPS = 2000;

/** The `name = value` and `name IN (…)` that every job which matches must satisfy. */
function equalitiesIn(logic: Logic): { name: string; values: (string | number)[] }[] {
  const parts = typeof logic === 'object' && logic !== null && !Array.isArray(logic) ? logic : {};
  if (Array.isArray(parts.and)) return parts.and.flatMap(equalitiesIn);
  const [left, right] = (parts['==='] ?? parts.in ?? []) as Logic[];
  const name = (left as { var?: unknown } | undefined)?.var;
  const values = parts.in ? right : [right];
  const isPlain =
    Array.isArray(values) && values.every((value) => typeof value === 'string' || typeof value === 'number');
  return typeof name === 'string' && isPlain ? [{ name, values }] : [];
}

const byTicket = (a: string, b: string): number => incomingSeqOf(a) - incomingSeqOf(b) || Number(a > b) - Number(a < b);

/** The jobs that pass one filter. SQL only narrows them down, and the selector itself has the last word. */
export class IndexSelection {
  private readonly table: IndexTable;
  private readonly facts: IndexFacts;
  private readonly filter: Filter;
  private readonly around: Surroundings;
  private readonly names: FilterNames;
  private readonly selector: ReturnType<FilterNames['compile']> | undefined;
  private readonly shown: string[];

  constructor(table: IndexTable, facts: IndexFacts, filter: Filter, around: Surroundings, named: string[] = []) {
    [this.table, this.facts, this.filter, this.around] = [table, facts, filter, around];
    this.names = new FilterNames(around.fields, facts.seen);
    this.selector = filter.where === undefined ? undefined : this.names.compile(filter.where);
    for (const name of named) this.names.check(name, '--group-by');
    this.shown =
      named.length > 0 ? named : (this.selector?.condition.fields.filter((name) => this.names.keyOf(name)) ?? []);
  }

  *jobs({ after, oldestFirst, through = Infinity }: Omit<Paging, 'limit'> = {}): Generator<Listed> {
    const direction = oldestFirst ? 1 : -1;
    const unrouted = this.around.unrouted
      .filter(
        ({ ticket }) =>
          (!after || byTicket(ticket, after) * direction > 0) &&
          incomingSeqOf(ticket) <= through &&
          !this.table.get(ticket),
      )
      .toSorted((a, b) => byTicket(b.ticket, a.ticket) * direction);
    const factsOf = ({ ticket }: JobRecord): string | undefined =>
      this.table.all<{ json: string }>('SELECT json FROM facts WHERE seq = ? AND time = ?', ...keyOf(ticket))[0]?.json;
    for (const [json, facts] of this.candidates(after, oldestFirst, through)) {
      const record = JSON.parse(json) as JobRecord;
      for (
        let next = unrouted.at(-1);
        next && byTicket(next.ticket, record.ticket) * direction < 0;
        next = unrouted.at(-1)
      )
        yield* this.passed(unrouted.pop() ?? next, factsOf(next));
      yield* this.passed(record, facts);
    }
    for (const record of unrouted.toReversed()) yield* this.passed(record, factsOf(record));
  }

  /** A job that has been replayed counts once, as its replay. */
  groups(): Group[] {
    const { now, slots } = this.around;
    const groups = new Map<string, Group & { doneMs: number; timed: number; left: number; streams: Set<string> }>();
    for (const { record, values } of this.jobs()) {
      if (record.replayedAs) continue;
      const key = Object.values(values).join('\0');
      if (groups.size === MOST_GROUPS && !groups.has(key))
        throw new UsageError(
          `That makes more than ${grouped(MOST_GROUPS)} groups. Narrow the filter, or group by less.`,
        );
      const group = groups.getOrInsertComputed(key, () => ({
        values,
        states: {},
        total: 0,
        ranSeconds: 0,
        doneMs: 0,
        timed: 0,
        left: 0,
        streams: new Set(),
      }));
      const { state, attempts, progress = 0, stream = '' } = record;
      group.total++;
      group.states[state] = (group.states[state] ?? 0) + 1;
      for (const { startedAt, endedAt = now, outcome } of attempts) {
        group.ranSeconds += (endedAt - startedAt) / 1000;
        if (outcome === 'done') [group.doneMs, group.timed] = [group.doneMs + endedAt - startedAt, group.timed + 1];
      }
      if (isOpen(state)) group.left += 1 - progress;
      if (isOpen(state)) group.streams.add(stream);
    }
    const finished = [...groups.values()].map(({ doneMs, timed, left, streams, ...group }) => {
      const atOnce = Math.min(
        Math.ceil(left),
        streams.values().reduce((sum, stream) => sum + (slots[stream] ?? 0), 0),
      );
      return {
        ...group,
        leftSeconds: left === 0 ? 0 : timed > 0 && atOnce > 0 ? ((doneMs / timed / 1000) * left) / atOnce : undefined,
      };
    });
    const nameOf = ({ values }: Group): string => Object.values(values).join(' ');
    return finished.toSorted((a, b) => nameOf(a).localeCompare(nameOf(b), 'en', { numeric: true }));
  }

  private passed(stored: JobRecord, json: string | null | undefined): Listed[] {
    const { ids, states, streams, reasons, since = 0 } = this.filter;
    const isHandedOut =
      stored.state === 'waiting' &&
      (stored.seq ?? 0) <= (this.around.handedOut[`${stored.stream} ${shelfOf(stored)}`] ?? -1);
    const record: JobRecord = isHandedOut ? { ...stored, state: 'running' } : stored;
    const { id, state, stream, route, reason, detail, ticket } = record;
    if (
      (states && !states.includes(state)) ||
      (streams && !streams.includes(stream ?? '')) ||
      (reasons && !(reason && reasons.includes(reason)))
    )
      return [];
    if (
      (since > 0 && acceptedMillisOf(ticket) < since) ||
      (ids && state === 'not-routed' && !ids.some((wanted) => wanted.normalize() === id.normalize()))
    )
      return [];
    if (!this.selector && this.shown.length === 0) return [{ record, values: {} }];
    const facts = JSON.parse(json ?? '{}') as JobFacts;
    const from = state === 'dead' ? (stream ?? this.around.incoming) : undefined;
    const own = {
      id: id.normalize(),
      state,
      stream,
      priority: record.wish ?? record.priority,
      route,
      host: record.attempts.at(-1)?.host,
      from,
      reason,
      detail,
    };
    if (this.selector && !this.selector.matches(own, facts)) return [];
    return [
      {
        record,
        values: Object.fromEntries(this.shown.map((name) => [name, this.names.valueOf(name, own, facts) ?? null])),
      },
    ];
  }

  private candidates(
    after: string | undefined,
    oldestFirst: boolean | undefined,
    through: number,
  ): Iterable<[record: string, facts: string | null]> {
    const { ids, states, streams, since } = this.filter;
    const [tests, values]: [string[], SQLInputValue[]] = [['1'], []];
    const test = (sql: string, ...given: SQLInputValue[]): void => void (tests.push(sql), values.push(...given));
    const among = (expression: string, given: (string | number)[]): void =>
      test(`${expression} IN (${given.map(() => '?').join()})`, ...given);
    const equalities = equalitiesIn(this.selector?.condition.logic ?? true);
    const equalTo = (wanted: string): string[] | undefined =>
      equalities.find(({ name }) => name === wanted)?.values.map(String);
    const [wantedIds, wantedStates, wantedStreams] = [
      ids ?? equalTo('id'),
      states ?? equalTo('state'),
      streams ?? equalTo('stream'),
    ];
    if (wantedIds)
      test('id IN (SELECT value FROM json_each(?))', JSON.stringify(wantedIds.map((id) => id.normalize())));
    if (wantedStates) among('+state', wantedStates.includes('running') ? [...wantedStates, 'waiting'] : wantedStates);
    if (wantedStreams) among('+stream', wantedStreams);
    if (since) test('accepted >= ?', since);

    let [from, driver] = [`jobs ${wantedIds ? 'INDEXED BY by_id' : 'NOT INDEXED'}`, 'jobs'];
    const fact = wantedIds ? undefined : this.firstIndexed(equalities);
    if (fact) {
      [from, driver] = ['facts CROSS JOIN jobs USING (seq, time)', 'facts'];
      among(fact.expression, fact.values);
    } else {
      if (!wantedIds && wantedStates?.every((state) => isOpen(state as JobState)) && this.isFewOpen()) {
        from = 'jobs INDEXED BY by_age';
        test('watch > 0');
      }
      from += this.needsFacts() ? ' LEFT JOIN facts USING (seq, time)' : '';
    }
    if (after) test(`(${driver}.seq, ${driver}.time) ${oldestFirst ? '>' : '<'} (?, ?)`, ...keyOf(after));
    if (through < Infinity) test(`${driver}.seq <= ?`, through);
    const order = oldestFirst ? 'ASC' : 'DESC';
    const sql = `SELECT record, ${from.includes('facts') ? 'json' : 'NULL'} FROM ${from} WHERE ${tests.join(' AND ')} ORDER BY ${driver}.seq ${order}, ${driver}.time ${order}`;
    return this.table.iterate(sql, ...values);
  }

  /** Few enough that sorting them all is quicker than going through the ended ones. */
  private isFewOpen(): boolean {
    return this.table.tallies.values().reduce((sum, jobs) => sum + jobs, 0) < 20_000;
  }

  private needsFacts(): boolean {
    return [...(this.selector?.condition.fields ?? []), ...this.shown].some((name) => this.names.keyOf(name));
  }

  private firstIndexed(
    equalities: ReturnType<typeof equalitiesIn>,
  ): { expression: string; values: (string | number)[] } | undefined {
    for (const { name, values } of equalities) {
      const [key, type] = [this.names.keyOf(name), this.selector?.types.get(name)];
      const expression = key && type && this.names.isOnly(key, type) ? this.facts.indexed(key) : undefined;
      if (expression) return { expression, values };
    }
    return undefined;
  }
}
