import type { Mover } from '../broker/move.ts';
import type { ActiveFarm, Revisions } from '../broker/revisions.ts';
import type { Runs } from '../broker/runs.ts';
import type { Log } from '../job/log.ts';
import type { Reason } from '../job/reasons.ts';

/** What the lead router needs to look after the jobs in the tier streams. */
export interface Supervisor extends Mover {
  revisions: Revisions;
  runs: Runs;
  log: Log;
  farm(): ActiveFarm;
  onDeadLettered(reason: Reason): void;
}
