import { incomingSeqOf } from '../job/message.ts';
import { type Shelf, shelfOf } from '../job/priority.ts';
import type { JobRecord } from '../job/record.ts';
import type { IndexTable } from './index-table.ts';

const OF_SHELF = 'INDEXED BY by_turn WHERE turn IS NOT NULL AND stream = ? AND shelf = ?';

/** Whose turn it is in each fair stream. A new lead starts again at the first value. */
export class IndexTurns {
  private readonly table: IndexTable;
  /** By stream and shelf, the value that was served last. */
  private readonly served = new Map<string, string>();

  constructor(table: IndexTable) {
    this.table = table;
  }

  /** The next jobs, one of each value in turn, and each value's in its own order. They count as served. */
  take(stream: string, shelf: Shelf, most: number): JobRecord[] {
    let turns = this.valuesInTurn(stream, shelf, most).map((turn) => ({ turn, after: -1 }));
    const taken: JobRecord[] = [];
    while (turns.length > 0 && taken.length < most) {
      turns = turns.filter((own) => {
        const [record] =
          taken.length < most
            ? this.table.records(
                `${OF_SHELF} AND turn = ? AND seq > ? ORDER BY seq LIMIT 1`,
                stream,
                shelf,
                own.turn,
                own.after,
              )
            : [];
        if (!record) return false;
        own.after = incomingSeqOf(record.ticket);
        this.served.set(`${stream} ${shelf}`, own.turn);
        return taken.push(record);
      });
    }
    return taken;
  }

  /** How many jobs of its shelf get their turn before this one, as things stand. */
  ahead(record: JobRecord): number {
    const { stream = '', turn = '', ticket } = record;
    const shelf = shelfOf(record);
    const [{ own } = { own: 0 }] = this.table.all<{ own: number }>(
      `SELECT count(*) AS own FROM jobs ${OF_SHELF} AND turn = ? AND seq < ?`,
      stream,
      shelf,
      turn,
      incomingSeqOf(ticket),
    );
    const sizes = new Map(
      this.table
        .all<{ turn: string; jobs: number }>(
          `SELECT turn, count(*) AS jobs FROM jobs ${OF_SHELF} GROUP BY turn`,
          stream,
          shelf,
        )
        .map((row) => [row.turn, row.jobs]),
    );
    const order = this.valuesInTurn(stream, shelf, sizes.size);
    const place = order.indexOf(turn);
    return order.reduce((sum, other, index) => sum + Math.min(sizes.get(other) ?? 0, own + Number(index < place)), 0);
  }

  private valuesInTurn(stream: string, shelf: Shelf, most: number): string[] {
    const first = (sql: string, ...values: string[]): string | undefined =>
      this.table.all<{ turn: string }>(
        `SELECT turn FROM jobs ${OF_SHELF} ${sql} ORDER BY turn LIMIT 1`,
        stream,
        shelf,
        ...values,
      )[0]?.turn;
    const values = new Set<string>();
    for (let last = this.served.get(`${stream} ${shelf}`); values.size < most; values.add(last)) {
      last = (last === undefined ? undefined : first('AND turn > ?', last)) ?? first('');
      if (last === undefined || values.has(last)) break;
    }
    return [...values];
  }
}
