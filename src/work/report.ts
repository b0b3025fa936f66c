import type { JobRef } from '../records/claims.ts';
import type { JobEvent } from '../job/events.ts';
import type { Log } from '../job/log.ts';
import { duration } from '../text/text.ts';
import type { Outcome, Timing } from './outcome.ts';

/** Undefined for a dead letter, whose event the router publishes once it is stored, and for a hand-back. */
export function eventOf(
  { id, ticket, stream, priority }: JobRef,
  outcome: Outcome,
  timing: Timing,
): JobEvent | undefined {
  if (outcome.kind !== 'done' && outcome.kind !== 'retry') return undefined;
  const { attempt, host, waitedMs, ranMs } = timing;
  const detail = outcome.kind === 'retry' ? outcome.failure.detail : undefined;
  return {
    id,
    ticket,
    stream,
    priority,
    outcome: outcome.kind,
    attempt,
    host,
    waitedMs,
    ranMs,
    detail,
    result: outcome.kind === 'done' ? outcome.result : undefined,
  };
}

export function logOutcome(log: Log, { id }: JobRef, outcome: Outcome | undefined, { ranMs }: Timing): void {
  const facts = { job: id };
  switch (outcome?.kind) {
    case 'done':
      if (outcome.detail) log.warn(facts, `${id}: ${outcome.detail}`);
      return log.info(facts, `Done with ${id} in ${duration(ranMs / 1000)}.`);
    case 'retry':
      return log.warn(facts, `${id} will be retried in ${duration(outcome.delayMs / 1000)}. ${outcome.failure.detail}`);
    case 'dead':
      return log.warn(facts, `${id} is dead-lettered as ${outcome.report.reason}. ${outcome.report.detail}`);
    case 'unstarted':
      return log.info(facts, `Handed ${id} back.`);
    default:
      return log.warn(facts, `Gave up ${id}: it was cancelled, or is another worker's now.`);
  }
}
