import type { Broker } from '../farm/broker.ts';
import { readCheckpoint } from '../farm/checkpoint.ts';
import { presentWorkers } from '../farm/presence.ts';
import { talliesFromClaims } from '../records/figures.ts';
import { AlarmWatch } from './alarms.ts';
import { sampleFarm } from './sample.ts';
import type { FarmStatus } from './status.ts';

/** One sample, taken by the caller. */
export async function statusWithoutRouter(broker: Broker): Promise<FarmStatus> {
  const [farm, checkpoint, workers, tallies] = await Promise.all([
    broker.revisions.active(),
    readCheckpoint(broker),
    presentWorkers(broker),
    talliesFromClaims(broker),
  ]);
  const status = await sampleFarm({ broker, farm, checkpoint, workers, tallies, routers: [] });
  new AlarmWatch(true).evaluate(status, farm.streams, { drift: new Map(), intake: undefined });
  return status;
}
