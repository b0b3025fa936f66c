import type { SQLInputValue } from 'node:sqlite';
import { isOpen, type JobState } from '../job/record.ts';
import type { Logic } from '../rules/farm.ts';
import type { Filter, Paging } from './filter.ts';
import { factExpression, IndexFacts } from './index-facts.ts';
import { IndexTable, keyOf } from './index-table.ts';

/** A long scan goes by this many sequences at a time, so that other questions are answered in between. */
const SEQS_A_SLICE = 4096;
const MOST_BOUNDS = 16;
const FEW_OPEN = 20_000;

export type Candidate = [record: string, facts: string | null];
export type Bounds = Omit<Paging, 'limit'>;

/** A comparison of a name with constants. */
interface Bound {
  name: string;
  operator: string;
  values: (string | number)[];
}

/** The comparisons that every job which matches must satisfy. Equality is an `IN`. */
function boundsIn(logic: Logic): Bound[] {
  const [[operator, args] = ['', null]] = typeof logic === 'object' && logic !== null ? Object.entries(logic) : [];
  if (!Array.isArray(args)) return [];
  if (operator === 'and') return args.flatMap(boundsIn);
  const [name, values] = [(args[0] as { var?: unknown } | null)?.var, operator === 'in' ? args[1] : [args[1]]];
  const isPlain =
    Array.isArray(values) && values.every((value) => typeof value === 'string' || typeof value === 'number');
  if (typeof name !== 'string' || !isPlain || args.length !== 2) return [];
  if (operator === '===' || operator === 'in') return [{ name, operator: 'IN', values }];
  return /^[<>]=?$/.test(operator) ? [{ name, operator, values }] : [];
}

export interface Narrowing {
  filter: Filter;
  logic: Logic;
  needsFacts: boolean;
  /** The key of the fact under this name, if SQL compares it as the selector does. */
  comparableKey(name: string): string | undefined;
}

/** What SQL can rule out of a selection. */
export class Candidates {
  private readonly table: IndexTable;
  private readonly tests = ['1'];
  private readonly values: SQLInputValue[] = [];
  private readonly from: string;
  /** The table that gives the order. */
  private readonly driver: string;
  private readonly isFew: boolean;

  constructor(table: IndexTable, facts: IndexFacts, narrowing: Narrowing) {
    this.table = table;
    const { filter, logic, needsFacts } = narrowing;
    const bounds = boundsIn(logic).slice(0, MOST_BOUNDS);
    const equalTo = (wanted: string): string[] | undefined =>
      bounds.find(({ name, operator }) => name === wanted && operator === 'IN')?.values.map(String);
    const [ids, states, streams] = [
      filter.ids ?? equalTo('id'),
      filter.states ?? equalTo('state'),
      filter.streams ?? equalTo('stream'),
    ];
    if (ids) this.test('id IN (SELECT value FROM json_each(?))', JSON.stringify(ids.map((id) => id.normalize())));
    // A plain client's running job is on record as waiting.
    if (states) this.compare('+state', 'IN', states.includes('running') ? [...states, 'waiting'] : states);
    if (streams) this.compare('+stream', 'IN', streams);
    if (filter.since) this.test('accepted >= ?', filter.since);

    let [isByFact, isIndexed] = [false, false];
    for (const { name, operator, values } of ids ? [] : bounds) {
      const key = narrowing.comparableKey(name);
      if (key === undefined) continue;
      isByFact = true;
      isIndexed ||= operator === 'IN' && facts.ensureIndex(key);
      this.compare(factExpression(key), operator, values);
    }
    const isOfFewOpen =
      !ids && !isByFact && !!states?.every((state) => isOpen(state as JobState)) && table.watched() < FEW_OPEN;
    if (isOfFewOpen) this.test('watch > 0');
    const jobs = `jobs ${ids ? 'INDEXED BY by_id' : isOfFewOpen ? 'INDEXED BY by_age' : 'NOT INDEXED'}`;
    this.from = isByFact
      ? 'facts CROSS JOIN jobs USING (seq, time)'
      : jobs + (needsFacts ? ' LEFT JOIN facts USING (seq, time)' : '');
    this.driver = isByFact ? 'facts' : 'jobs';
    this.isFew = ids !== undefined || isOfFewOpen;
  }

  /** In order. Each slice must be read, or left, before the index changes. */
  *slices({ after, oldestFirst, through = Number.MAX_SAFE_INTEGER }: Bounds): Generator<Iterable<Candidate>> {
    const { table, driver, from } = this;
    const [order, cursor] = [oldestFirst ? 'ASC' : 'DESC', after ? keyOf(after) : []];
    const tests = [
      ...this.tests,
      `${driver}.seq BETWEEN ? AND ?`,
      ...(after ? [`(+${driver}.seq, ${driver}.time) ${oldestFirst ? '>' : '<'} (?, ?)`] : []),
    ];
    const sql = `SELECT record, ${from.includes('facts') ? 'json' : 'NULL'} FROM ${from} WHERE ${tests.join(' AND ')} ORDER BY ${driver}.seq ${order}, ${driver}.time ${order}`;
    const [read, size] = [table.reader<Candidate>(sql), this.isFew ? Infinity : SEQS_A_SLICE];
    let [low, high] = oldestFirst ? [cursor[0] ?? 0, through] : [0, Math.min(through, cursor[0] ?? through)];
    for (;;) {
      const [{ seq } = { seq: undefined }] = table.all<{ seq: number }>(
        `SELECT seq FROM jobs WHERE seq BETWEEN ? AND ? ORDER BY seq ${order} LIMIT 1`,
        low,
        high,
      );
      if (seq === undefined) return;
      const [first, last] = oldestFirst ? [seq, Math.min(high, seq + size)] : [Math.max(low, seq - size), seq];
      yield read(...this.values, first, last, ...cursor);
      [low, high] = oldestFirst ? [last + 1, high] : [low, first - 1];
    }
  }

  private test(sql: string, ...values: SQLInputValue[]): void {
    this.tests.push(sql);
    this.values.push(...values);
  }

  private compare(expression: string, operator: string, values: (string | number)[]): void {
    this.test(`${expression} ${operator} (${values.map(() => '?').join()})`, ...values);
  }
}
