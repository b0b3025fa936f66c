import type { Broker } from '../farm/broker.ts';
import { activeOf, type Head } from '../farm/revisions.ts';
import { nuid } from '../nats/client.ts';

const LEAD_ANSWERS_WITHIN_MS = 2000;

/**
 * Returns the head, having taken the lead if its holder does not answer. A wrong guess costs only time: two routers
 * that forward the same job send it to the same stream under the same id.
 */
export async function contest(broker: Broker, routerId: string): Promise<Head | undefined> {
  return broker.revisions.update(async (head) => {
    if (!head || !activeOf(head) || head.lead?.router === routerId) return undefined;
    const alive =
      head.lead !== undefined && (await broker.ask(broker.names.router(head.lead.router), {}, LEAD_ANSWERS_WITHIN_MS));
    return alive ? undefined : { ...head, lead: { router: routerId, term: nuid.next() } };
  });
}
