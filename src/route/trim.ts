import type { Broker } from '../broker/connect.ts';
import { floorOf, readProgress } from '../broker/progress.ts';
import type { ActiveFarm, Revisions } from '../broker/revisions.ts';
import { getMessage, streamInfo } from '../broker/stored.ts';

/** Removes routed jobs that are past `history` or `history_size`, and what only they needed. */
export async function trimHistory(
  broker: Broker,
  revisions: Revisions,
  { rules: { farm } }: ActiveFarm,
): Promise<void> {
  const { incoming, submit } = broker.names;
  const progress = await readProgress(revisions.bucket);
  const { created, state, ts } = await broker.jsm.streams.info(incoming);
  if (progress?.journal !== created || progress.through > state.last_seq) return;
  const floor = floorOf(progress);

  const cutoff = new Date(Date.parse(ts ?? created) - farm.historyMs);
  const firstRecent = async (): Promise<number> =>
    (await getMessage(broker, incoming, { start_time: cutoff.toISOString(), next_by_subj: submit }))?.seq ??
    state.last_seq + 1;
  const byAge = state.messages > 0 && new Date(state.first_ts) < cutoff ? await firstRecent() : 0;
  const excess = state.bytes > farm.historyBytes ? 1 - farm.historyBytes / state.bytes : 0;
  const bySize = state.first_seq + Math.ceil(excess * state.messages);
  const keepFrom = Math.min(floor + 1, Math.max(byAge, bySize));
  if (keepFrom > Math.max(1, state.first_seq)) await broker.jsm.streams.purge(incoming, { seq: keepFrom });

  await revisions.update(async (head) => {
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
