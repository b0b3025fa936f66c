import type { Broker } from '../farm/broker.ts';
import { readCheckpoint } from '../farm/checkpoint.ts';
import { getMessage, leaderInfo } from '../nats/stored.ts';
import type { Farm } from '../rules/farm.ts';
import type { Records } from './records.ts';
import type { Writer } from './writer.ts';

/** A new lead needs the last moments' events, however full the history is. */
const KEPT_AT_LEAST_MS = 60_000;
const SNAPSHOTS_A_PAGE = 2000;
/** Twice a snapshot's usual size. */
const SNAPSHOT_BYTES = 600;
const MOST_ROUNDS = 3;

interface TrimParts {
  broker: Broker;
  writer: Writer;
  records: Records;
}

/** Records last as long as the history does: `history`, or less where `history_size` has cut it short. */
async function cutoffOf(broker: Broker, { historyMs, historyBytes }: Farm): Promise<Date> {
  const { state } = await leaderInfo(broker, broker.names.incoming);
  const bySize =
    state.bytes > historyBytes / 2 ? Math.min(Date.parse(state.first_ts), broker.now() - KEPT_AT_LEAST_MS) : 0;
  return new Date(Math.max(broker.now() - historyMs, bySize));
}

/** Stores whole each record that must outlive the events before `firstSeq`. False when there was none. */
async function carryOver({ broker, writer, records }: TrimParts, firstSeq: number): Promise<boolean> {
  const { state } = await leaderInfo(broker, broker.names.deadLetters);
  const firstLetter = state.messages > 0 ? state.first_seq : Number.MAX_SAFE_INTEGER;
  for (let hasCarried = false, fromBase = 0; ; hasCarried = true) {
    await records.catchUp();
    const rows = await records.index.call('toCarry', firstSeq, firstLetter, SNAPSHOTS_A_PAGE, fromBase);
    if (rows.length === 0) return hasCarried;
    for (const { record, last } of rows) writer.events.add({ kind: 'snapshot', record, last });
    await writer.events.flush();
    fromBase = rows.at(-1)?.base ?? 0;
  }
}

/** Removes the events that are past the history, or at least this share of them. No open or lost job loses its record, nor one with a dead letter. */
export async function trimEvents(parts: TrimParts, farm: Farm, share: number): Promise<void> {
  const { broker, writer, records } = parts;
  const { events } = broker.names;
  const [{ state }, cutoff] = await Promise.all([leaderInfo(broker, events), cutoffOf(broker, farm)]);
  const isOld = new Date(state.first_ts) < cutoff;
  if (state.messages <= 1 || (!isOld && share === 0) || !(await records.freshen())) return;
  const recent = isOld
    ? await getMessage(broker, events, { start_time: cutoff.toISOString(), next_by_subj: '>' })
    : undefined;
  const byShare = state.first_seq + Math.floor(share * state.messages);
  // Where most of those jobs are still open, their snapshots would take more room than is freed.
  const isWorthIt =
    share > 0 && (await records.index.call('openBefore', byShare)) * SNAPSHOT_BYTES < share * state.bytes;
  const firstSeq = Math.max(isOld ? (recent?.seq ?? state.last_seq + 1) : 0, isWorthIt ? byShare : 0);
  if (firstSeq <= state.first_seq) return;
  // A snapshot that an event has overtaken is taken again.
  for (let round = 1; await carryOver(parts, firstSeq); round++) if (round === MOST_ROUNDS) return;
  const kept = await getMessage(broker, events, { seq: firstSeq, next_by_subj: broker.names.record('checkpoint') });
  if (!kept) await writer.events.flush(await readCheckpoint(broker));
  await broker.jsm.streams.purge(events, { seq: firstSeq });
}
