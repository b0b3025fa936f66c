import { WriteRefused } from '../broker/batch.ts';
import type { MoveTally, Order, OrderNews } from '../broker/orders.ts';
import { settingsOf } from '../broker/pool.ts';
import { FarmError, messageOf, UnreachableError } from '../job/errors.ts';
import { cancelCopies } from './cancel.ts';
import type { AgainInMs } from './notices.ts';
import type { Supervisor } from './supervisor.ts';
import type { WaitingMoves } from './waiting-moves.ts';

export type GivenOrder = Order & { id: string };

export interface OrderParts extends Supervisor {
  replay(order: Extract<Order, { kind: 'replay' }>): Promise<MoveTally>;
}

async function reroute(
  { broker, revisions }: Supervisor,
  moves: WaitingMoves,
  stream: string,
  onProgress: (tally: MoveTally) => void,
): Promise<MoveTally> {
  const farm = await revisions.active();
  settingsOf(farm, stream);
  const { state } = await broker.jsm.streams.info(broker.names.tierStream(stream));
  const tally = await moves.run(stream, { lastSeq: state.last_seq, rules: farm.revision.hash }, onProgress);
  return { ...tally, revision: farm.revision.number };
}

/** Trying again cannot help, and would hold up every later order. A malformed order ends in a TypeError. */
function isFinal(error: unknown): boolean {
  if (error instanceof FarmError) return !(error instanceof UnreachableError);
  return error instanceof WriteRefused || error instanceof TypeError;
}

export async function carryOutOrder(
  parts: OrderParts,
  moves: WaitingMoves,
  order: GivenOrder,
  tries: number,
): Promise<AgainInMs> {
  const { broker, revisions } = parts;
  // The id becomes part of a subject.
  if (!/^\w+$/.test(order.id)) return undefined;
  const tell = (news: OrderNews): void => broker.tell(broker.names.orderResult(order.id), news);
  try {
    if (order.kind === 'cancel') return await cancelCopies(broker, revisions, order.tickets, tries);
    const moving =
      order.kind === 'replay' ? parts.replay(order) : reroute(parts, moves, order.stream, (tally) => tell({ tally }));
    tell({ done: true, tally: await moving });
  } catch (error) {
    if (!isFinal(error)) throw error;
    tell({ done: true, error: messageOf(error) });
  }
  return undefined;
}
