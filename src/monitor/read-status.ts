import type { Broker } from '../broker/connect.ts';
import type { FarmStatus } from './status.ts';

/** The lead router's status. With no router to answer, one look from here. */
export async function readStatus(broker: Broker): Promise<FarmStatus> {
  return (
    (await broker.ask<FarmStatus>(broker.names.ask('status'), {}, 5000)) ?? (await import('./look.ts')).look(broker)
  );
}
