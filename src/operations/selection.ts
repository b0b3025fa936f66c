import { readDuration } from '../config/units.ts';
import { UsageError } from '../job/errors.ts';
import { REASONS } from '../job/reasons.ts';
import { JOB_STATES } from '../job/record.ts';
import type { Filter } from '../records/filter.ts';
import { didYouMean } from '../text/suggest.ts';
import { listOf, quote } from '../text/text.ts';

/** Which jobs. Every part that is given must hold. */
export interface Selection {
  ids?: string[];
  /** A selector, as in routes, such as `shot = 'sh010'`. */
  where?: string;
  state?: string | string[];
  stream?: string | string[];
  reason?: string | string[];
  /** A duration such as `2h`, or a time. */
  since?: string | Date;
  /** Says that no filter is meant. A change needs one or the other. */
  all?: boolean;
}

export const SELECTION_KEYS = ['ids', 'where', 'state', 'stream', 'reason', 'since', 'all'];

const itemsOf = (given: string | string[] | undefined): string[] | undefined =>
  given === undefined ? undefined : [given].flat().flatMap((text) => text.split(',').map((item) => item.trim()));

function among<Item extends string>(
  option: string,
  given: string | string[] | undefined,
  known: readonly Item[],
): Item[] | undefined {
  return itemsOf(given)?.map((item) => {
    const found = known.find((each) => each === item.toLowerCase());
    if (found) return found;
    throw new UsageError(`${option} is never ${quote(item)}.${didYouMean(item, known)} It is one of ${listOf(known)}.`);
  });
}

function momentOf(since: string | Date, now: number): number {
  const agoMs = typeof since === 'string' ? readDuration(since) : undefined;
  const time =
    agoMs === undefined
      ? since instanceof Date || /^\d{4}-\d\d-\d\d/.test(since)
        ? new Date(since).getTime()
        : NaN
      : now - agoMs;
  if (!Number.isNaN(time)) return time;
  throw new UsageError('--since takes a duration such as 2h, or a time such as 2027-01-02T15:00Z.');
}

export function filterOf({ ids, where, state, stream, reason, since }: Selection, now = Date.now()): Filter {
  return {
    // An empty list selects nothing, and never everything.
    ids,
    where,
    states: among('--state', state, JOB_STATES),
    streams: itemsOf(stream),
    reasons: among('--reason', reason, REASONS),
    since: since === undefined ? undefined : momentOf(since, now),
  };
}

export function isNarrowed({ ids, where, state, stream, reason, since }: Selection): boolean {
  return (ids ?? where ?? state ?? stream ?? reason ?? since) !== undefined;
}

export function requireSelection(selection: Selection): void {
  if (!isNarrowed(selection) && !selection.all)
    throw new UsageError('Say which jobs: ids, --where, --state, --stream, --since, --reason or --all.');
}
