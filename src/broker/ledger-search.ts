import type { StreamInfo } from '@nats-io/jetstream';
import type { Broker } from './connect.ts';
import { idHash, LedgerPage } from './ledger.ts';
import { nanosOf, scan } from './stored.ts';

/** A stream, and the sequence from which it is of interest. */
export interface Extent {
  info: StreamInfo;
  from: number;
}

/** A place that may hold one of the ids. `seq` or `journalSeq` is 0 when its stream has been recreated since. */
export interface Hit {
  stream: string;
  seq: number;
  journalSeq: number;
}

type Span = [from: number, to: number];

/** Reading a few known messages again is cheaper than another request. */
const SMALLEST_SKIP = 64;

function gapsBetween(covered: Span[], from: number, to: number): Span[] {
  const gaps: Span[] = [];
  let next = Math.max(1, from);
  for (const [first, last] of [...covered.toSorted((a, b) => a[0] - b[0]), [to + 1, to + 1] satisfies Span]) {
    const previous = gaps.at(-1);
    if (first > next && next <= to) {
      if (previous && next - previous[1] < SMALLEST_SKIP) previous[1] = Math.min(first - 1, to);
      else gaps.push([next, Math.min(first - 1, to)]);
    }
    next = Math.max(next, last + 1);
  }
  return gaps;
}

function spansOf(marks: Uint8Array, offset: number): Span[] {
  const spans: Span[] = [];
  for (let first = marks.indexOf(1); first >= 0;) {
    const gap = marks.indexOf(0, first);
    spans.push([first + offset, (gap < 0 ? marks.length : gap) - 1 + offset]);
    first = gap < 0 ? -1 : marks.indexOf(1, gap);
  }
  return spans;
}

/** Where the ledger has these ids, oldest first, and which parts of each stream it says nothing of. */
export async function searchLedger(broker: Broker, extents: Extent[], ids: ReadonlySet<string>) {
  const { names } = broker;
  const byName = new Map(
    extents.map((extent) => [
      extent.info.config.name,
      { ...extent, created: nanosOf(extent.info.created), covered: [] as Span[] },
    ]),
  );
  const [ledger, journal] = [byName.get(names.ledger), byName.get(names.incoming)];
  const journalFrom = journal?.from ?? 0;
  const inJournal = new Uint8Array(Math.max(0, (journal?.info.state.last_seq ?? 0) - journalFrom + 1));
  const hashes = new Set([...ids].map(idHash));
  const hits: Hit[] = [];

  for await (const messages of scan(broker, names.ledger, {
    from: ledger?.from,
    to: ledger?.info.state.last_seq ?? 0,
  })) {
    for (const message of messages) {
      const page = new LedgerPage(message);
      const stream = message.subject.slice(names.ledgerPage('').length);
      const extent = byName.get(stream);
      const sameStream = extent !== undefined && message.time >= extent.created;
      const sameJournal = journal !== undefined && message.time >= journal.created;
      if (sameStream) extent.covered.push([page.first, page.first + page.size - 1]);
      for (let index = 0; index < page.size; index++) {
        const journalSeq = sameJournal ? page.journalSeq(index) : 0;
        if (journalSeq >= journalFrom) inJournal[journalSeq - journalFrom] = 1;
        if (hashes.has(page.idHash(index))) hits.push({ stream, seq: sameStream ? page.first + index : 0, journalSeq });
      }
    }
  }
  if (journal) journal.covered = spansOf(inJournal, journalFrom);
  const uncovered = (stream: string): Span[] => {
    const extent = byName.get(stream);
    return extent?.info.state.messages ? gapsBetween(extent.covered, extent.from, extent.info.state.last_seq) : [];
  };
  return { hits, uncovered };
}
