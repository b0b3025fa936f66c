import { nuid } from '@nats-io/transport-node';
import type { Broker } from '../broker/connect.ts';
import { activeOf, type Head, type Revisions } from '../broker/revisions.ts';

const LEAD_ANSWERS_WITHIN_MS = 2000;

/**
 * Returns the head, having taken the lead if its holder does not answer. A wrong guess costs only time: two routers
 * that forward the same job send it to the same stream under the same id.
 */
export async function contest(broker: Broker, revisions: Revisions, routerId: string): Promise<Head | undefined> {
  return revisions.update(async (head) => {
    if (!head || !activeOf(head) || head.lead?.router === routerId) return undefined;
    const alive =
      head.lead !== undefined && (await broker.ask(broker.names.router(head.lead.router), {}, LEAD_ANSWERS_WITHIN_MS));
    return alive ? undefined : { ...head, lead: { router: routerId, term: nuid.next() } };
  });
}
