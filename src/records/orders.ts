import type { Broker } from '../farm/broker.ts';
import { FarmError } from '../job/errors.ts';
import { nuid } from '../nats/client.ts';
import { getMessage } from '../nats/stored.ts';
import type { Edit } from '../rules/edit.ts';
import { Wakeup } from '../system/async.ts';
import type { Filter } from './filter.ts';

/** Work for the lead router. It waits in a stream until it is done, so whoever gave it may leave at any time. */
export type Order =
  | { kind: 'reroute'; stream: string; filter?: Filter; dryRun?: boolean }
  | { kind: 'replay'; seqs: number[]; created: string; edits: Edit[] }
  /** Only layout 1 stored these. */
  | { kind: 'cancel'; tickets: Record<string, string> };

/** Jobs so far, by where they went. */
export interface MoveTally {
  moved: Record<string, number>;
  /** Jobs that stay where they were. */
  stayed: number;
  /** Those of them that are letters whose id has been submitted again. */
  superseded?: number;
  total: number;
  /** The rules that a reroute went by. */
  revision?: number;
  /** Why those are not the rules of a router's file. */
  warning?: string;
}

export function countMoved(moved: MoveTally['moved'], destination: string, jobs = 1): void {
  moved[destination] = (moved[destination] ?? 0) + jobs;
}

export interface OrderNews {
  tally?: MoveTally;
  done?: boolean;
  error?: string;
}

export async function requireRouter(broker: Broker): Promise<void> {
  if (await broker.hasRouter()) return;
  throw new FarmError('No router is running, and it is the router that moves jobs. Start "render-router serve".');
}

async function giveOrder(broker: Broker, order: Order, id: string): Promise<number> {
  return (await broker.js.publish(broker.names.orders, JSON.stringify({ ...order, id }), { msgID: id })).seq;
}

/** Gives an order and follows it to its end. The tally falls short if a router died on the way. */
export async function carryOut(
  broker: Broker,
  order: Order,
  onProgress?: (tally: MoveTally) => void,
): Promise<MoveTally> {
  const id = nuid.next();
  const listening = new AbortController();
  const ended = new Wakeup();
  const latest: OrderNews = {};
  broker.listen(broker.names.orderResult(id), listening.signal, (news: OrderNews) => {
    Object.assign(latest, news);
    if (news.tally) onProgress?.(news.tally);
    if (news.done) ended.wake();
  });
  try {
    const seq = await giveOrder(broker, order, id);
    // A broker that does not answer says nothing of the order.
    const isWaiting = (): Promise<unknown> => getMessage(broker, broker.names.notices, { seq }).catch(() => true);
    do if (!latest.done) await ended.waitAtMost(1000);
    while (!latest.done && (await isWaiting()));
  } finally {
    listening.abort();
  }
  if (latest.error !== undefined) throw new FarmError(latest.error);
  return latest.tally ?? { moved: {}, stayed: 0, total: 0 };
}
