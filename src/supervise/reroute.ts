import { settingsOf } from '../farm/pool.ts';
import { isQueued, type JobRecord } from '../job/record.ts';
import { getMessages } from '../nats/stored.ts';
import { refOf } from '../records/claims.ts';
import type { Filter } from '../records/filter.ts';
import { destinationOfStep, rerouteStep, type Step } from '../records/move-plan.ts';
import { countMoved, type MoveTally, type Order } from '../records/orders.ts';
import { untilRouted } from './control.ts';
import { moveRecords, type Planner } from './move-waiting.ts';
import { surroundingsOf } from './select.ts';
import type { Supervisor } from './supervisor.ts';

const JOBS_A_MOVE = 1024;

/** Sends a stream's waiting, held and retrying jobs through the rules of the routers' files as they are now. */
export async function reroute(
  supervisor: Supervisor,
  { stream, filter: given, dryRun }: Extract<Order, { kind: 'reroute' }>,
  onProgress: (tally: MoveTally) => void,
): Promise<MoveTally> {
  const { broker, gates, records } = supervisor;
  const warning = await supervisor.settleRules();
  const [farm, through] = [await broker.revisions.active(), await untilRouted(supervisor)];
  const filter: Filter = { states: ['waiting', 'held', 'retrying', 'running'], ...given, streams: [stream] };
  const planner: Planner = (job, message) => rerouteStep(job, message, farm.rules, farm.revision.number);
  const forecast = async (jobs: JobRecord[]): Promise<Step[]> => {
    const seqs = jobs.flatMap(({ state, seq = 0 }) => (state === 'running' ? [] : seq)).toSorted((a, b) => a - b);
    return [...(await getMessages(broker, broker.names.tierStream(stream), seqs)).values()].flatMap(
      (message) => planner(refOf(stream, message), message, undefined) ?? [],
    );
  };
  const run = async (): Promise<MoveTally> => {
    const around = await surroundingsOf(supervisor, filter, false);
    const tally: MoveTally = {
      moved: {},
      stayed: 0,
      total: await records.index.call('count', filter, around),
      revision: farm.revision.number,
      warning,
    };
    for (let after: string | undefined; ; onProgress(tally)) {
      const page = (
        await records.index.call('select', filter, around, { limit: JOBS_A_MOVE, after, through, oldestFirst: true })
      ).map(({ record }) => record);
      if (page.length === 0) return tally;
      const jobs = page.filter(isQueued);
      const steps = dryRun ? await forecast(jobs) : await moveRecords(supervisor, stream, jobs, planner);
      for (const step of steps) countMoved(tally.moved, destinationOfStep(step));
      tally.stayed += jobs.length - steps.length;
      after = page.at(-1)?.ticket;
    }
  };
  settingsOf(farm, stream);
  return dryRun ? run() : gates.whileLocked(stream, run);
}
