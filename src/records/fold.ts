import { type Happening, next, type Place, type RecordEvent } from '../job/lifecycle.ts';
import { incomingSeqOf } from '../job/message.ts';
import { isOpen, isSettled } from '../job/record.ts';
import type { StreamEvent } from './events.ts';
import { WATCH } from './index-schema.ts';
import type { IndexTable, Row } from './index-table.ts';

/** Where an event lies in its stream, and when it was stored. */
export interface Position {
  seq: number;
  at: number;
}

const AT_PLACE = `INDEXED BY by_place WHERE watch > 0 AND stream = ? AND shelf IN ('high', 'normal', 'low') AND place = ?`;

const CUT_BY_DELETION = 'Its stream was deleted with the job in it.';

export function recordAt(table: IndexTable, stream: string, seq: number): Row | undefined {
  return table.rows(AT_PLACE, stream, seq)[0];
}

/** Applies events to the index. It finds the records that each concerns, and leaves their states to `next`. */
export class Fold {
  /** The incoming sequences of the jobs that have been settled since this was last emptied. */
  settled: number[] = [];
  private readonly table: IndexTable;
  private hasEarly: boolean;

  constructor(table: IndexTable) {
    this.table = table;
    this.hasEarly = table.all('SELECT 1 FROM early LIMIT 1').length > 0;
  }

  apply(event: RecordEvent | StreamEvent, position: Position): void {
    const { table } = this;
    if (event.kind === 'acks') {
      for (const seq of event.seqs) this.change(recordAt(table, event.stream, seq), { kind: 'acked' }, position);
    } else if (event.kind === 'cut') {
      this.cut(event, position);
    } else if (event.kind === 'snapshot') {
      const row = table.get(event.record.ticket);
      // One that an event has overtaken counts for nothing, and is taken again.
      if (!row || row.last <= event.last)
        table.put({ record: event.record, base: position.seq, last: event.last }, row?.record);
    } else if (event.kind === 'started' || event.kind === 'ended') {
      this.atItsPlace(event, position);
    } else {
      this.arrive(event, position);
    }
  }

  private arrive(event: RecordEvent, position: Position): void {
    const { table } = this;
    const before = table.get(event.ticket);
    let row = this.change(before, event, position, event);
    if (!row) return;
    const replayed =
      'replays' in event && event.replays && !row.record.moves ? table.get(event.replays)?.record : undefined;
    if (replayed && !isOpen(replayed.state)) row = this.change(row, { kind: 'inherited', from: replayed }, position);
    if (!before && table.lost > 0) {
      for (const lost of table.rows('WHERE id = ? AND watch = ?', event.id.normalize(), WATCH.lost))
        this.change(lost, { kind: 'superseded' }, position);
    }
    if (event.kind === 'placed' && this.hasEarly) this.applyEarly(event);
  }

  /** A worker speaks of the message that it was handed, which may not be where the job is now, or is known to be yet. */
  private atItsPlace(event: RecordEvent & Place, position: Position): void {
    const row = this.table.get(event.ticket);
    // A job that is cut off has no place, and its worker may still finish it.
    const isThere =
      row?.record.seq === event.seq || (row?.record.seq === 0 && event.kind === 'ended' && event.state === 'done');
    if (row?.record.stream === event.stream && isThere) return void this.change(row, event, position);
    this.hasEarly = true;
    const values = [event.ticket, event.stream, event.seq, position.seq, position.at, JSON.stringify(event)];
    this.table.run('INSERT INTO early VALUES (?, ?, ?, ?, ?, ?)', ...values);
  }

  private applyEarly({ ticket, stream, seq }: RecordEvent & Place): void {
    const { table } = this;
    const where = ['FROM early WHERE ticket = ? AND stream = ? AND place = ?', [ticket, stream, seq]] as const;
    const waiting = table.all<Position & { event: string }>(
      `SELECT position AS seq, at, event ${where[0]} ORDER BY rowid`,
      ...where[1],
    );
    if (waiting.length === 0) return;
    table.run(`DELETE ${where[0]}`, ...where[1]);
    for (const { event, ...position } of waiting) this.atItsPlace(JSON.parse(event) as RecordEvent & Place, position);
  }

  private cut({ stream, after, wasDeleted }: Extract<StreamEvent, { kind: 'cut' }>, position: Position): void {
    const nextPage = (): Row[] =>
      this.table.rows('INDEXED BY by_place WHERE watch > 0 AND stream = ? AND place > ? LIMIT 1000', stream, after);
    for (let rows = nextPage(); rows.length > 0; rows = nextPage()) {
      for (const row of rows) {
        const cutOff = this.change(row, { kind: 'cut-off' }, position);
        if (wasDeleted) this.change(cutOff, { kind: 'lost', detail: CUT_BY_DELETION }, position);
      }
    }
  }

  private change(
    row: Row | undefined,
    happening: Happening,
    { seq, at }: Position,
    job: { id: string; ticket: string } | undefined = row?.record,
  ): Row | undefined {
    const record = job && next(row?.record, { ...happening, id: job.id, ticket: job.ticket }, at);
    if (!record || record === row?.record) return row;
    const changed = { record, base: Math.min(row?.base ?? seq, seq), last: Math.max(row?.last ?? 0, seq) };
    this.table.put(changed, row?.record);
    if (isSettled(record)) this.settled.push(incomingSeqOf(record.ticket));
    return changed;
  }
}
