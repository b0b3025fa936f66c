import { hash } from 'node:crypto';
import type { DatabaseSync } from 'node:sqlite';
import type { RecordEvent } from '../job/lifecycle.ts';
import { acceptedMillisOf, millisOf, type StoredMessage } from '../job/message.ts';
import { type Shelf, SHELVES } from '../job/priority.ts';
import type { JobRecord, JobState } from '../job/record.ts';
import { eventsIn, type StreamEvent } from './events.ts';
import type { Filter, Group, Listed, Paging, Surroundings } from './filter.ts';
import { Fold, type Position, recordAt } from './fold.ts';
import { IndexFacts } from './index-facts.ts';
import { IndexSelection } from './index-select.ts';
import { IndexTable, type Row, tallyKey } from './index-table.ts';
import { IndexTurns } from './index-turns.ts';

/** The last event that is folded, in the incarnation of the events stream that was created then. */
export interface Cursor {
  created: string;
  seq: number;
  time: string;
}

/** What the records say of one shelf of a stream. */
export interface Tally {
  /** Held ones included. */
  waiting: number;
  running: number;
  retrying: number;
  /** Dead, and still in the stream until the letter is written. */
  dead: number;
  /** When the oldest job was accepted that waits for a start or a retry. */
  oldestMs: number;
}

/** A shelf of a stream. Its jobs up to `handedOut` that have no attempt on record may be with a plain client. */
export interface Queue {
  stream: string;
  shelf: Shelf;
  handedOut: number;
}

/** Layout 1 kept only this of the id of a job that was cancelled before it was routed. */
export const hashedId = (id: string): string => `sha256:${hash('sha256', id).slice(0, 32)}`;

const briefly = (record?: JobRecord): JobRecord | undefined => record && { ...record, attempts: [] };

const MOST_OF_AN_ID = 1000;
const IN_QUEUE = 'WHERE watch > 0 AND stream = ? AND shelf = ?';
const DUE = `INDEXED BY by_age ${IN_QUEUE} AND state = ? AND place > ? AND accepted < ? ORDER BY accepted LIMIT ?`;

/** Every job's record, folded from the events. It is only a cache: the same events always give the same answers. */
export class JobIndex {
  private readonly table: IndexTable;
  private readonly folding: Fold;
  private readonly facts: IndexFacts;
  private readonly turns: IndexTurns;

  constructor(database: DatabaseSync) {
    this.table = new IndexTable(database);
    this.folding = new Fold(this.table);
    this.facts = new IndexFacts(this.table);
    this.turns = new IndexTurns(this.table);
  }

  cursor(): Cursor {
    return { created: '', seq: 0, time: '', ...this.table.all<Cursor>('SELECT * FROM cursor')[0] };
  }

  /** Folds the next messages of the events stream, and returns the incoming sequences of the jobs that they settle. */
  fold(created: string, messages: Omit<StoredMessage, 'header'>[]): number[] {
    this.table.transaction(() => {
      for (const message of messages) {
        const position = { seq: message.seq, at: millisOf(message.time) };
        for (const event of eventsIn(message)) this.folding.apply(event, position);
      }
      const last = messages.at(-1);
      if (last) this.table.run('UPDATE cursor SET created = ?, seq = ?, time = ?', created, last.seq, last.time);
    });
    return this.folding.settled.splice(0);
  }

  apply(event: RecordEvent | StreamEvent, position: Position): void {
    this.folding.apply(event, position);
  }

  /** Forgets what cannot be rebuilt from the events from `firstSeq` on. */
  forgetBefore(firstSeq: number): void {
    const { table } = this;
    const hadWatched = table.all('SELECT 1 FROM jobs WHERE base < ? AND watch > 0 LIMIT 1', firstSeq).length > 0;
    table.run('DELETE FROM facts WHERE (seq, time) IN (SELECT seq, time FROM jobs WHERE base < ?)', firstSeq);
    table.run('DELETE FROM jobs WHERE base < ?', firstSeq);
    table.run('DELETE FROM early WHERE position < ?', firstSeq);
    if (hadWatched) table.recount();
  }

  clear(): void {
    this.forgetBefore(Number.MAX_SAFE_INTEGER);
    this.table.run(`UPDATE cursor SET created = '', seq = 0, time = ''`);
    this.facts.readThrough('');
  }

  /** Records that must outlive the events before `firstSeq`: open, lost or changed since, or with a letter. */
  toCarry(firstSeq: number, firstLetter: number, limit: number, fromBase: number): Row[] {
    const needed = `watch > 0 OR last >= ?1 OR (state = 'dead' AND record ->> 'letter' >= ?2 AND record ->> 'replayedAs' IS NULL)`;
    const clause = `WHERE base < ?1 AND base >= ?4 AND (${needed}) ORDER BY base LIMIT ?3`;
    return this.table.rows(clause, firstSeq, firstLetter, limit, fromBase);
  }

  /** How many open, lost or dead jobs need the events before `firstSeq`. */
  openBefore(firstSeq: number): number {
    return (
      this.table.all<{ jobs: number }>(
        `SELECT count(*) AS jobs FROM jobs WHERE base < ? AND (watch > 0 OR state = 'dead')`,
        firstSeq,
      )[0]?.jobs ?? 0
    );
  }

  /** For each id, its newest jobs, newest first. */
  withIds(ids: string[], most = MOST_OF_AN_ID): JobRecord[][] {
    return ids.map((id) =>
      this.table
        .records('WHERE id IN (?, ?) ORDER BY accepted DESC, seq DESC LIMIT ?', id.normalize(), hashedId(id), most)
        .map((record) => (record.id === hashedId(id) ? { ...record, id } : record)),
    );
  }

  withTickets(tickets: string[]): (JobRecord | undefined)[] {
    return tickets.map((ticket) => this.table.get(ticket)?.record);
  }

  /** The jobs that were accepted at these sequences of the incoming stream, without their attempts. */
  acceptedAt(seqs: number[]): (JobRecord | undefined)[] {
    return seqs.map((seq) => briefly(this.table.records('WHERE seq = ? ORDER BY time DESC LIMIT 1', seq)[0]));
  }

  /** For each digest, the newest job that was sent again under it since then. */
  repeats(digests: string[], sinceMs: number): (JobRecord | undefined)[] {
    const clause = 'WHERE digest = ? AND accepted >= ? ORDER BY accepted DESC, seq DESC LIMIT 1';
    return digests.map((digest) => briefly(this.table.records(clause, digest, sinceMs)[0]));
  }

  hasRepeats(): boolean {
    return (
      this.table.all('SELECT 1 FROM jobs INDEXED BY open_repeats WHERE digest IS NOT NULL AND watch = 1 LIMIT 1')
        .length > 0
    );
  }

  atPlace(stream: string, seq: number): JobRecord | undefined {
    return recordAt(this.table, stream, seq)?.record;
  }

  /** Those of these sequences whose jobs have no end on record. */
  unended(stream: string, seqs: number[]): number[] {
    return seqs.filter((seq) => recordAt(this.table, stream, seq));
  }

  tallies(queues: Queue[]): Tally[] {
    return queues.map((queue) => {
      const jobs = (state: JobState): number => this.table.tallies.get(tallyKey(queue.stream, queue.shelf, state)) ?? 0;
      const oldestMs = Math.min(...this.due([queue], Infinity, 1).map(({ ticket }) => acceptedMillisOf(ticket)));
      return {
        waiting: jobs('waiting') + jobs('held'),
        running: jobs('running'),
        retrying: jobs('retrying'),
        dead: jobs('dead'),
        oldestMs,
      };
    });
  }

  /** The oldest jobs that wait for a start or a retry, and were accepted before then: up to `limit` of each kind. */
  due(queues: Queue[], beforeMs: number, limit: number): JobRecord[] {
    return queues.flatMap(({ stream, shelf, handedOut }) => [
      ...this.table.records(DUE, stream, shelf, 'retrying', 0, beforeMs, limit),
      ...this.table.records(DUE, stream, shelf, 'waiting', handedOut, beforeMs, limit),
    ]);
  }

  /** The watched records of a stream that are in this state, oldest first. */
  inState(stream: string, state: JobState, limit: number): JobRecord[] {
    return SHELVES.flatMap((shelf) =>
      this.table.tallies.get(tallyKey(stream, shelf, state))
        ? this.table.records(
            `INDEXED BY by_age ${IN_QUEUE} AND state = ? ORDER BY accepted LIMIT ?`,
            stream,
            shelf,
            state,
            limit,
          )
        : [],
    );
  }

  /** How many await an operator. */
  lostJobs(): number {
    return this.table.lost;
  }

  /** How many jobs should lie from `from` to `to`, and the first and last of their sequences. */
  span(stream: string, shelf: Shelf, from: number, to: number): { jobs: number; first: number; last: number } {
    const sql = `SELECT count(*) AS jobs, min(place) AS first, max(place) AS last FROM jobs INDEXED BY by_place ${IN_QUEUE} AND place BETWEEN ? AND ? AND watch = 1`;
    return (
      this.table.all<{ jobs: number; first: number; last: number }>(sql, stream, shelf, from, to)[0] ?? {
        jobs: 0,
        first: 0,
        last: 0,
      }
    );
  }

  /** The highest sequence at which a job should lie. */
  lastPlace(stream: string, shelf: Shelf): number {
    const sql = `SELECT place FROM jobs INDEXED BY by_place ${IN_QUEUE} AND watch = 1 ORDER BY place DESC LIMIT 1`;
    return this.table.all<{ place: number }>(sql, stream, shelf)[0]?.place ?? 0;
  }

  /** The first of the jobs that should lie from `from` to `to`. */
  stored(stream: string, shelf: Shelf, from: number, to: number, limit: number): JobRecord[] {
    const clause = `INDEXED BY by_place ${IN_QUEUE} AND place BETWEEN ? AND ? AND watch = 1 ORDER BY place LIMIT ?`;
    return this.table.records(clause, stream, shelf, from, to, limit);
  }

  streamsWaiting(): string[] {
    const keys = [...this.table.tallies].flatMap(([key, jobs]) => (jobs > 0 && key.endsWith(' waiting') ? key : []));
    return [...new Set(keys.map((key) => key.slice(0, key.indexOf(' '))))];
  }

  factsThrough(source: string): number {
    return this.facts.readThrough(source);
  }

  addFacts(...given: Parameters<IndexFacts['add']>): void {
    this.facts.add(...given);
  }

  lackingFacts(beforeSeq: number): JobRecord[] {
    return this.facts.lackingBefore(beforeSeq);
  }

  select(filter: Filter, around: Surroundings, paging: Paging): Promise<Listed[]> {
    return new IndexSelection(this.table, this.facts, filter, around).page(paging);
  }

  count(filter: Filter, around: Surroundings): Promise<number> {
    return new IndexSelection(this.table, this.facts, filter, around).count();
  }

  groups(filter: Filter, around: Surroundings, names: string[]): Promise<Group[]> {
    return new IndexSelection(this.table, this.facts, filter, around, names).groups();
  }

  takeTurns(stream: string, shelf: Shelf, most: number): JobRecord[] {
    return this.turns.take(stream, shelf, most);
  }

  turnsAhead(record: JobRecord): number {
    return this.turns.ahead(record);
  }

  streamsWishing(): string[] {
    return this.table
      .all<{ stream: string }>('SELECT DISTINCT stream FROM jobs INDEXED BY by_wish WHERE wish IS NOT NULL')
      .map(({ stream }) => stream);
  }

  /** Jobs that await a new priority, and nobody runs. */
  wishing(stream: string): JobRecord[] {
    return this.table.records(
      `INDEXED BY by_wish WHERE wish IS NOT NULL AND stream = ? AND state IN ('retrying', 'waiting', 'held')`,
      stream,
    );
  }

  close(): void {
    this.table.close();
  }
}
