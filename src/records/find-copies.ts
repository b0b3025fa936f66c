import type { Broker } from '../farm/broker.ts';
import { HEADER, headerValue } from '../job/headers.ts';
import type { RecordEvent } from '../job/lifecycle.ts';
import { Refusal } from '../job/reasons.ts';
import { leaderInfo, scan, streamInfo } from '../nats/stored.ts';
import { printable } from '../text/text.ts';
import { replayIdOf } from './copies.ts';
import { type MovePlan, positionsOf, type Step } from './move-plan.ts';
import { survey } from './survey.ts';

export async function endOfIncoming(broker: Broker): Promise<{ created: string; seq: number }> {
  const { created, state } = await leaderInfo(broker, broker.names.incoming);
  return { created, seq: state.last_seq };
}

/** Anyone writes to the incoming stream, but it keeps its messages, so a replay is found by its id. */
async function findReplays(broker: Broker, { after, steps }: MovePlan, last: number): Promise<(number | undefined)[]> {
  const seqs = new Map<string, number | undefined>(steps.map(({ job }) => [replayIdOf(job), undefined]));
  for await (const page of scan(broker, broker.names.incoming, { from: after + 1, to: last })) {
    for (const { header, seq } of page) {
      const id = headerValue(header, HEADER.messageId) ?? '';
      if (seqs.has(id)) seqs.set(id, seq);
    }
  }
  return [...seqs.values()];
}

/** The sequence of each step's copy, if it is stored. */
export async function findCopies(broker: Broker, plan: MovePlan): Promise<(number | undefined)[]> {
  const info = await streamInfo(broker, plan.to);
  if (info?.created !== plan.created) return [];
  const last = info.state.last_seq;
  if (plan.to === broker.names.incoming) return findReplays(broker, plan, last);
  // The events count too: a lead that was deposed may have left a plan whose sequences other jobs have had since.
  const { tickets } = await survey(
    broker,
    plan.to,
    { created: plan.created, seq: plan.after, since: plan.since ?? 0 },
    last,
    () => {},
  );
  return positionsOf(plan, last, tickets);
}

/** The event for a step whose copy is stored at `seq`. */
export function eventOfStep(broker: Broker, { to }: MovePlan, step: Step, seq: number): RecordEvent {
  const { id, ticket, stream } = step.job;
  if (step.kind === 'replay') return { kind: 'replayed', id, ticket, as: seq };
  const { route } = step;
  if (step.kind === 'queue' && to !== broker.names.deadLetters) {
    const { cause, priority, revision, parked, turn } = step;
    return { kind: 'placed', id, ticket, seq, stream: step.stream, cause, priority, parked, turn, route, revision };
  }
  const { reason, detail } = step.kind === 'letter' ? step.refusal : TOO_LARGE_TO_MOVE;
  return { kind: 'dead-lettered', id, ticket, letter: seq, reason, detail: printable(detail), stream, route };
}

const TOO_LARGE_TO_MOVE = new Refusal('too-large', "With the headers of a move, it is over the broker's limit.");
