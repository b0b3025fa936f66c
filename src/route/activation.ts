import type { Broker } from '../farm/broker.ts';
import { activeOf, hashOf, type Head, type Revisions } from '../farm/revisions.ts';
import { leaderInfo } from '../nats/stored.ts';
import { removeTails, tailsOn } from '../nats/tail.ts';
import type { Farm } from '../rules/farm.ts';

/** Only there does an activation remove the tails: a cluster may confirm a deletion that a cut-off server has not made. */
export async function isSingleServer(broker: Broker): Promise<boolean> {
  return !(await broker.jsm.streams.info(broker.names.incoming)).cluster?.name;
}

/**
 * Gives pending rules their first sequence: the one after the incoming stream's last. A router that reads the head
 * after receiving a later job sees either the pending rules or the result, so all agree on which rules decide it.
 * On a single server, it can receive such a job only on a new tail, and need not read the head for each batch.
 */
export async function settlePending(broker: Broker): Promise<Head | undefined> {
  const { revisions } = broker;
  return revisions.update(async (head) => {
    if (head?.pending === undefined) return undefined;
    if (await isSingleServer(broker)) await removeTails(broker, broker.names.incoming);
    const { created, state } = await leaderInfo(broker, broker.names.incoming);
    const previous = activeOf(head);
    const kept = created === head.journal ? head.revisions : [];
    const from = kept.length > 0 ? state.last_seq + 1 : 1;
    const { farm } = await revisions.rules(head.pending);
    const dropped = { ...head.dropped };
    if (previous)
      for (const name of Object.keys((await revisions.rules(previous.hash)).farm.streams))
        dropped[name] = previous.hash;
    for (const name of Object.keys(farm.streams)) delete dropped[name];
    const revision = { number: (previous?.number ?? 0) + 1, hash: head.pending, from };
    return {
      journal: created,
      revisions: [...kept.filter((older) => older.from < from), revision],
      lead: head.lead,
      dropped,
    };
  });
}

/** Puts `farm` in force, provided that `replacing` is still the number of the active revision. */
export async function activate(broker: Broker, farm: Farm, replacing: number | undefined): Promise<Head | undefined> {
  const { revisions } = broker;
  // Pending rules stop all routing until they are settled, so a missing permission must show before that.
  if (await isSingleServer(broker)) await tailsOn(broker, broker.names.incoming);
  await revisions.store(farm);
  await revisions.update((head) => {
    if (head?.pending !== undefined || activeOf(head)?.number !== replacing) return undefined;
    return { journal: '', revisions: [], dropped: {}, ...head, pending: hashOf(farm) };
  });
  return settlePending(broker);
}

/** After the incoming stream was recreated or lost its tail, the newest rules decide everything from `start` on. */
export async function restartAt(revisions: Revisions, journal: string, start: number): Promise<void> {
  await revisions.update((head) => {
    const active = activeOf(head);
    if (!head || !active || (head.journal === journal && active.from <= start)) return undefined;
    const kept = head.journal === journal ? head.revisions.filter(({ from }) => from < start) : [];
    return { ...head, journal, revisions: [...kept, { ...active, from: kept.length > 0 ? start : 1 }] };
  });
}
