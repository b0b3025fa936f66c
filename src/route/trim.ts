import type { Broker } from '../farm/broker.ts';
import { floorOf, readCheckpoint } from '../farm/checkpoint.ts';
import type { ActiveFarm } from '../farm/revisions.ts';
import { isStorageFull } from '../nats/errors.ts';
import { getMessage, leaderInfo, streamInfo } from '../nats/stored.ts';

/** Removes routed jobs that are past `history` or `history_size`, or at least this share of them, and what only they needed. */
export async function trimHistory(
  broker: Broker,
  { rules: { farm } }: ActiveFarm,
  share = 0,
  neededFrom = Infinity,
): Promise<void> {
  const { incoming, submit } = broker.names;
  const checkpoint = await readCheckpoint(broker);
  const { created, state, ts } = await leaderInfo(broker, incoming);
  if (checkpoint?.journal !== created || checkpoint.through > state.last_seq) return;
  const floor = floorOf(checkpoint);

  const cutoff = new Date(Date.parse(ts ?? created) - farm.historyMs);
  const firstRecent = async (): Promise<number> =>
    (await getMessage(broker, incoming, { start_time: cutoff.toISOString(), next_by_subj: submit }))?.seq ??
    state.last_seq + 1;
  const byAge = state.messages > 0 && new Date(state.first_ts) < cutoff ? await firstRecent() : 0;
  const excess = Math.max(share, 1 - farm.historyBytes / state.bytes);
  const bySize = state.first_seq + Math.ceil(excess * state.messages);
  const keepFrom = Math.min(floor + 1, neededFrom, Math.max(byAge, bySize));
  if (keepFrom > Math.max(1, state.first_seq)) await broker.jsm.streams.purge(incoming, { seq: keepFrom });

  await broker.revisions.update(async (head) => {
    if (head?.journal !== created || head.pending !== undefined) return undefined;
    const kept = head.revisions.filter(
      (_, index) => (head.revisions[index + 1]?.from ?? Infinity) > Math.max(keepFrom, state.first_seq),
    );
    const dropped = { ...head.dropped };
    // Only the active rules can still send a job anywhere.
    if (floor + 1 >= (kept.at(-1)?.from ?? 0)) {
      for (const name of Object.keys(dropped)) {
        if (!(await streamInfo(broker, broker.names.tierStream(name)))?.state.messages) delete dropped[name];
      }
    }
    const same =
      kept.length === head.revisions.length && Object.keys(dropped).length === Object.keys(head.dropped).length;
    return same ? undefined : { ...head, revisions: kept, dropped };
  });
}

/** A full store takes neither new rules nor a new lead, who would trim it. So any router frees it of routed jobs. */
export async function withRoom<Result>(broker: Broker, write: () => Promise<Result>): Promise<Result> {
  try {
    return await write();
  } catch (error) {
    if (!isStorageFull(error)) throw error;
    await trimHistory(broker, await broker.revisions.active(), 0.5);
    return write();
  }
}
