import { Broker } from '../farm/broker.ts';
import { WORTH_A_PURGE } from '../nats/remove.ts';
import { getMessage } from '../nats/stored.ts';
import { consumerSeqOf } from '../nats/wire.ts';
import type { Held } from './slot-table.ts';

const FRESH_MS = 250;

/** Splits jobs of one consumer where it has handed out another between two of them. */
export function runsOf(jobs: readonly Held[]): Held[][] {
  const runs: Held[][] = [];
  let last = -1;
  for (const { held, number } of jobs
    .map((each) => ({ held: each, number: consumerSeqOf(each) }))
    .toSorted((a, b) => a.number - b.number)) {
    if (number === last + 1) runs.at(-1)?.push(held);
    else runs.push([held]);
    last = number;
  }
  return runs;
}

/**
 * Removes a run of first deliveries with one request, if nothing lies before it, and says whether it did. A consumer
 * skips no job, so the run is then all that its subject has up to there. A lone server syncs for each ack.
 */
export async function purgeRun(broker: Broker, run: readonly Held[]): Promise<boolean> {
  const [first, last] = [run[0]?.job, run.at(-1)?.job];
  if (!first || !last || run.length < WORTH_A_PURGE || broker.nc.info?.cluster) return false;
  const [source, filter] = [broker.names.tierStream(first.stream), broker.names.jobs(first.stream, first.priority)];
  const askedAt = performance.now();
  const oldest = await getMessage(broker, source, { seq: 1, next_by_subj: filter });
  // After a stall or a restart of the broker, the same sequences may be other jobs'.
  const sinceMs = performance.now() - askedAt;
  if (oldest?.seq !== first.seq || oldest.time !== first.time || sinceMs > Math.min(FRESH_MS, broker.uptimeMs))
    return false;
  await broker.jsm.streams.purge(source, { filter, seq: last.seq + 1 });
  return true;
}
