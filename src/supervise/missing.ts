import type { Shelf } from '../job/priority.ts';
import type { JobRecord } from '../job/record.ts';
import { countFrom, getMessage, getMessages } from '../nats/stored.ts';
import type { Supervisor } from './supervisor.ts';

/** Up to this many records are looked for one by one. */
const LEAF = 256;
const MOST = { missing: 50_000, splits: 200 };

/**
 * The records of one shelf whose messages are not in the stream. It compares counts, and halves only the ranges
 * that differ, so its cost follows what is missing and not the stream's depth. The index must not change meanwhile.
 */
export async function findMissing(
  { broker, records: { index } }: Supervisor,
  stream: string,
  shelf: Shelf,
  handedOutThrough: number,
  onRecord: number,
): Promise<JobRecord[]> {
  const source = broker.names.tierStream(stream);
  const subject = broker.names.jobs(stream, shelf);
  const missing: JobRecord[] = [];
  let splits = 0;
  const search = async (from: number, to: number, known?: number): Promise<void> => {
    if (from > to || known === 0 || missing.length >= MOST.missing) return;
    // Jobs that arrive between the two counts can hide a gap until the next pass, but never feign one.
    const later = await countFrom(broker, source, subject, to + 1);
    const stored = (await countFrom(broker, source, subject, from)) - later;
    if (known !== undefined && stored >= known) return;
    const { jobs, first, last } = await index.call('span', stream, shelf, from, to);
    if (stored >= jobs || jobs === 0) return;
    const next = stored > 0 ? undefined : await getMessage(broker, source, { seq: first, next_by_subj: subject });
    const isEmpty = stored <= 0 && (next?.seq ?? Infinity) > last;
    if (isEmpty || jobs <= LEAF) {
      const expected = await index.call('stored', stream, shelf, first, last, MOST.missing - missing.length);
      const present = isEmpty
        ? undefined
        : await getMessages(
            broker,
            source,
            expected.map(({ seq = 0 }) => seq),
          );
      for (const record of expected) if (!present?.has(record.seq ?? 0)) missing.push(record);
    } else if (splits++ < MOST.splits) {
      const middle = Math.floor((first + last) / 2);
      await search(first, middle);
      await search(middle + 1, last);
    }
  };
  const lastSeq = await index.call('lastPlace', stream, shelf);
  const delivered = Math.min(lastSeq, handedOutThrough);
  const handedOut = (await index.call('span', stream, shelf, 1, delivered)).jobs;
  await search(delivered + 1, lastSeq, onRecord - handedOut);
  await search(1, delivered, handedOut);
  return missing;
}
