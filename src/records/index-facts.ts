import type { JobBytes } from '../job/message.ts';
import { type JobRecord, outlineOf } from '../job/record.ts';
import type { Farm, FieldType } from '../rules/farm.ts';
import { factsOfJob, type SeenTypes, typeOf } from '../rules/selection.ts';
import { noteGarbage } from '../system/garbage.ts';
import { type IndexTable, keyOf } from './index-table.ts';

const MOST_NAMES = 2000;
/** Each makes every later job a little dearer to index. */
const MOST_INDEXES = 12;

export type FactSource = JobBytes & { ticket: string };

/** `key` must be a plain name. */
export const factExpression = (key: string): string => `json ->> '$."${key}"'`;

/** What selectors read of jobs' bodies, kept beside their records. */
export class IndexFacts {
  private readonly table: IndexTable;
  readonly seen: SeenTypes = new Map();

  constructor(table: IndexTable) {
    this.table = table;
    for (const { name, type } of table.all<{ name: string; type: FieldType }>('SELECT * FROM names'))
      this.seen.getOrInsertComputed(name, () => new Set()).add(type);
  }

  /** How far the incoming stream has been read. `source` names its incarnation and the declared fields: another starts again. */
  readThrough(source: string): number {
    this.table.run('UPDATE facts_cursor SET source = ?1, seq = 0 WHERE source != ?1', source);
    return this.table.all<{ seq: number }>('SELECT seq FROM facts_cursor')[0]?.seq ?? 0;
  }

  add(jobs: FactSource[], farm: Pick<Farm, 'fields' | 'tiers'>, through?: number): void {
    const { table, seen } = this;
    noteGarbage(jobs.reduce((bytes, { body }) => bytes + body.length * 3, 0));
    table.transaction(() => {
      for (const job of jobs) {
        const facts = factsOfJob(job, farm);
        table.run('REPLACE INTO facts VALUES (?, ?, ?)', ...keyOf(job.ticket), JSON.stringify(facts));
        for (const name in facts) {
          const type = typeOf(facts[name] ?? '');
          if (seen.get(name)?.has(type) || seen.size >= MOST_NAMES) continue;
          seen.getOrInsertComputed(name, () => new Set()).add(type);
          table.run('REPLACE INTO names VALUES (?, ?)', name, type);
        }
      }
      if (through !== undefined) table.run('UPDATE facts_cursor SET seq = ?', through);
    });
  }

  /** Open and dead jobs from before `seq` that have no facts, since the history has lost them. */
  lackingBefore(seq: number): JobRecord[] {
    const lacks = 'NOT EXISTS (SELECT 1 FROM facts WHERE facts.seq = jobs.seq AND facts.time = jobs.time)';
    return this.table.records(`WHERE seq < ? AND (watch = 1 OR state = 'dead') AND ${lacks}`, seq).map(outlineOf);
  }

  of(ticket: string): string | undefined {
    return this.table.all<{ json: string }>('SELECT json FROM facts WHERE seq = ? AND time = ?', ...keyOf(ticket))[0]
      ?.json;
  }

  /** A fact is indexed from its first use in an equality on. False when there are too many indexes already. */
  ensureIndex(key: string): boolean {
    const name = `fact_${Buffer.from(key).toString('hex')}`;
    const indexes = this.table.all<{ name: string }>(`SELECT name FROM sqlite_schema WHERE name GLOB 'fact_*'`);
    if (indexes.length >= MOST_INDEXES) return indexes.some((index) => index.name === name);
    this.table.run(`CREATE INDEX IF NOT EXISTS ${name} ON facts (${factExpression(key)})`);
    return true;
  }
}
