import type { Broker } from '../farm/broker.ts';
import type { FarmStatus } from './status.ts';
import { statusWithoutRouter } from './status-without-router.ts';

/** The lead router's status. With no router to answer, one look from here. */
export async function readStatus(broker: Broker): Promise<FarmStatus> {
  const answer = await broker.ask<FarmStatus>(broker.names.ask('status'), {}, 5000);
  return answer ?? statusWithoutRouter(broker);
}
