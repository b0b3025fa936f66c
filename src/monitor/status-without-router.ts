import type { Broker } from '../broker/connect.ts';
import { readProgress } from '../broker/progress.ts';
import { Revisions } from '../broker/revisions.ts';
import { presentWorkers } from '../broker/roster.ts';
import { OpenRuns } from '../broker/runs.ts';
import { AlarmWatch } from './alarms.ts';
import { sampleFarm } from './sample.ts';
import type { FarmStatus } from './status.ts';

/** One sample, taken by the caller. */
export async function statusWithoutRouter(broker: Broker): Promise<FarmStatus> {
  const revisions = new Revisions(broker);
  const [farm, progress, workers] = await Promise.all([
    revisions.active(),
    readProgress(revisions.bucket),
    presentWorkers(broker),
  ]);
  const status = await sampleFarm({ broker, farm, progress, workers, routers: [], openRuns: new OpenRuns(broker) });
  new AlarmWatch(true).evaluate(status, farm.streams, new Map());
  return status;
}
