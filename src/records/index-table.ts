import type { DatabaseSync, SQLInputValue, StatementSync } from 'node:sqlite';
import { acceptedMillisOf, incomingSeqOf } from '../job/message.ts';
import { shelfOf } from '../job/priority.ts';
import type { JobRecord, JobState } from '../job/record.ts';
import { WATCH, watchOf } from './index-schema.ts';

export interface Row {
  record: JobRecord;
  base: number;
  last: number;
}

/** How many watched records there are: by stream, shelf and state. */
export type Tallies = Map<string, number>;

export const tallyKey = (stream = '', shelf = '', state: JobState): string => `${stream} ${shelf} ${state}`;

/** The index's rows, and counts that are kept beside them so that reading one does not grow with a stream's depth. */
export class IndexTable {
  tallies: Tallies = new Map();
  /** How many lost jobs await an operator. */
  lost = 0;
  private readonly database: DatabaseSync;
  private readonly statements = new Map<string, StatementSync>();

  constructor(database: DatabaseSync) {
    this.database = database;
    this.recount();
  }

  all<Result>(sql: string, ...values: SQLInputValue[]): Result[] {
    return this.prepared(sql).all(...values) as Result[];
  }

  /** For a statement that is made for one query. */
  reader<Result>(sql: string): (...values: SQLInputValue[]) => Iterable<Result> {
    const statement = this.database.prepare(sql);
    statement.setReturnArrays(true);
    return (...values) => statement.iterate(...values) as Iterable<Result>;
  }

  watched(): number {
    return this.tallies.values().reduce((sum, jobs) => sum + jobs, 0);
  }

  run(sql: string, ...values: SQLInputValue[]): number {
    return Number(this.prepared(sql).run(...values).changes);
  }

  /** `clause` follows `FROM jobs`. */
  rows(clause: string, ...values: SQLInputValue[]): Row[] {
    const found = this.all<Omit<Row, 'record'> & { record: string }>(
      `SELECT record, base, last FROM jobs ${clause}`,
      ...values,
    );
    return found.map(({ record, base, last }) => ({ record: JSON.parse(record) as JobRecord, base, last }));
  }

  records(clause: string, ...values: SQLInputValue[]): JobRecord[] {
    return this.rows(clause, ...values).map(({ record }) => record);
  }

  get(ticket: string): Row | undefined {
    return this.rows('WHERE seq = ? AND time = ?', ...keyOf(ticket))[0];
  }

  put({ record, base, last }: Row, before: JobRecord | undefined): void {
    const { ticket, id, stream = null, seq = null, state, digest = null } = record;
    // An id is found however its letters were composed.
    const values = [
      id.normalize(),
      stream,
      shelfOf(record),
      seq,
      state,
      watchOf(record),
      acceptedMillisOf(ticket),
      digest,
      record.stored && record.parked === 'turn' ? (record.turn ?? '') : null,
      (record.stored && record.wish) || null,
      base,
      last,
    ];
    this.run(
      'REPLACE INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)',
      ...keyOf(ticket),
      ...values,
      JSON.stringify(record),
    );
    if (before) this.count(before, -1);
    this.count(record, 1);
  }

  transaction(task: () => void): void {
    this.database.exec('BEGIN');
    try {
      task();
      this.database.exec('COMMIT');
    } catch (error) {
      if (this.database.isTransaction) this.database.exec('ROLLBACK');
      this.recount();
      throw error;
    }
  }

  recount(): void {
    const groups = this.all<{ stream: string | null; shelf: string | null; state: JobState; jobs: number }>(
      'SELECT stream, shelf, state, count(*) AS jobs FROM jobs WHERE watch > 0 GROUP BY stream, shelf, state',
    );
    this.tallies = new Map(
      groups.map(({ stream, shelf, state, jobs }) => [tallyKey(stream ?? '', shelf ?? '', state), jobs]),
    );
    this.lost = groups.reduce((sum, { state, jobs }) => sum + (state === 'lost' ? jobs : 0), 0);
  }

  close(): void {
    this.database.close();
  }

  private count(record: JobRecord, change: number): void {
    if (watchOf(record) === WATCH.none) return;
    const key = tallyKey(record.stream, shelfOf(record), record.state);
    this.tallies.set(key, (this.tallies.get(key) ?? 0) + change);
    if (record.state === 'lost') this.lost += change;
  }

  private prepared(sql: string): StatementSync {
    return this.statements.getOrInsertComputed(sql, () => this.database.prepare(sql));
  }
}

export function keyOf(ticket: string): [number, string] {
  return [incomingSeqOf(ticket) || 0, ticket.slice(ticket.indexOf('-') + 1)];
}
