import { FarmError, messageOf, UnreachableError } from '../job/errors.ts';
import { WriteRefused } from '../nats/batch.ts';
import type { Order, OrderNews } from '../records/orders.ts';
import { cancelAsLead } from './cancel.ts';
import type { AgainInMs } from './notices.ts';
import { replayLetters } from './replay.ts';
import { reroute } from './reroute.ts';
import type { Supervisor } from './supervisor.ts';

export type GivenOrder = Order & { id: string };

/** Trying again cannot help, and would hold up every later order. A malformed order ends in a TypeError. */
function isFinal(error: unknown): boolean {
  if (error instanceof FarmError) return !(error instanceof UnreachableError);
  return error instanceof WriteRefused || error instanceof TypeError;
}

export async function carryOutOrder(supervisor: Supervisor, order: GivenOrder): Promise<AgainInMs> {
  const { broker } = supervisor;
  // The id becomes part of a subject.
  if (!/^\w+$/.test(order.id)) return undefined;
  const tell = (news: OrderNews): void => broker.tell(broker.names.orderResult(order.id), news);
  try {
    if (order.kind === 'cancel')
      await cancelAsLead(supervisor, Object.values(order.tickets), new Set(Object.keys(order.tickets)));
    else if (order.kind === 'replay') tell({ done: true, tally: await replayLetters(supervisor, order) });
    else tell({ done: true, tally: await reroute(supervisor, order, (tally) => tell({ tally })) });
  } catch (error) {
    if (!isFinal(error)) throw error;
    tell({ done: true, error: messageOf(error) });
  }
  return undefined;
}
