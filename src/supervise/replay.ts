import { jobIdOf } from '../job/message.ts';
import { getMessages, leaderInfo } from '../nats/stored.ts';
import { refOf } from '../records/claims.ts';
import { isSubmittedAgain, resubmission } from '../records/copies.ts';
import { destinationOfStep } from '../records/move-plan.ts';
import { countMoved, type MoveTally, type Order } from '../records/orders.ts';
import type { Loaded } from '../records/sources.ts';
import { destinationOf } from '../rules/decide.ts';
import { SUBMITTED_AGAIN } from '../text/totals.ts';
import type { Supervisor } from './supervisor.ts';

/** The router's part of a replay. Letters that are already gone are passed over. */
export function replayLetters(
  supervisor: Supervisor,
  { seqs, created, edits }: Extract<Order, { kind: 'replay' }>,
): Promise<MoveTally> {
  const { broker, mover, records } = supervisor;
  const { deadLetters } = broker.names;
  return mover.exclusively(async (move) => {
    const tally = { moved: {}, stayed: 0, superseded: 0, total: seqs.length };
    if ((await leaderInfo(broker, deadLetters)).created !== created) return tally;
    const letters = [...(await getMessages(broker, deadLetters, seqs)).values()];
    const newest = await records.find(letters.map(jobIdOf), 1);
    const { rules } = supervisor.farm();
    const jobs: Loaded[] = [];
    for (const [index, source] of letters.entries()) {
      const copy = isSubmittedAgain(source, newest[index]?.[0])
        ? SUBMITTED_AGAIN
        : await resubmission(broker, source, edits);
      if (copy === SUBMITTED_AGAIN) tally.superseded++;
      if (typeof copy === 'string') tally.stayed++;
      else
        jobs.push({
          source,
          step: {
            kind: 'replay',
            job: refOf(deadLetters, source),
            edits,
            destination: destinationOf(rules.decide(copy)),
          },
        });
    }
    for (const step of await move(jobs)) countMoved(tally.moved, destinationOfStep(step));
    return tally;
  });
}
