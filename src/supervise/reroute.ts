import { settingsOf } from '../farm/pool.ts';
import type { StoredMessage } from '../job/message.ts';
import { leaderInfo, readPage } from '../nats/stored.ts';
import { destinationOfStep, rerouteStep } from '../records/move-plan.ts';
import { countMoved, type MoveTally } from '../records/orders.ts';
import { moveWaiting, type Planner } from './move-waiting.ts';
import type { Supervisor } from './supervisor.ts';

const JOBS_A_MOVE = 1024;

/** Sends a stream's waiting and retrying jobs through the active rules. */
export async function reroute(
  supervisor: Supervisor,
  stream: string,
  onProgress: (tally: MoveTally) => void,
): Promise<MoveTally> {
  const { broker, gates } = supervisor;
  const farm = await broker.revisions.active();
  settingsOf(farm, stream);
  const source = broker.names.tierStream(stream);
  return gates.whileLocked(stream, async (consumers) => {
    const { state } = await leaderInfo(broker, source);
    const tally: MoveTally = { moved: {}, stayed: 0, total: state.messages, revision: farm.revision.number };
    const planner: Planner = (job, message) => rerouteStep(job, message, farm.rules, farm.revision.number);
    for (let from = Math.max(1, state.first_seq); from <= state.last_seq; onProgress(tally)) {
      let page: StoredMessage[] = [];
      const read = async (): Promise<StoredMessage[]> =>
        (page = (await readPage(broker, source, from, '>', JOBS_A_MOVE)).filter(({ seq }) => seq <= state.last_seq));
      const steps = await moveWaiting(supervisor, { stream, consumers }, read, planner);
      for (const step of steps) countMoved(tally.moved, destinationOfStep(step));
      tally.stayed += page.length - steps.length;
      from = (page.at(-1)?.seq ?? Infinity) + 1;
    }
    return tally;
  });
}
