import pMap from 'p-map';
import type { Broker } from '../farm/broker.ts';
import { fromHistory } from '../farm/unrouted.ts';
import type { StoredMessage } from '../job/message.ts';
import { removeMessages } from '../nats/remove.ts';
import { deleteMessage, getMessages } from '../nats/stored.ts';
import type { Step } from './move-plan.ts';
import { removeLetters } from './remove-letters.ts';

/** The streams that a move takes jobs from: a tier stream, the dead letters or the history. */

/** A step with the message that it copies. */
export interface Loaded {
  step: Step;
  /** Undefined for a letter whose job is no longer in the history. */
  source: StoredMessage | undefined;
}

function sourceStreamOf({ names }: Broker, step: Step): string {
  return step.kind === 'replay' ? names.deadLetters : names.tierStream(step.job.stream);
}

/** Leaves out the steps whose jobs have gone meanwhile. */
export async function loadSources(broker: Broker, steps: readonly Step[]): Promise<Loaded[]> {
  const sources = new Map<Step, StoredMessage | undefined>();
  for (const [stream, own] of Map.groupBy(steps, (step) => (step.isGone ? '' : sourceStreamOf(broker, step)))) {
    const seqs = own.map(({ job }) => job.seq).toSorted((a, b) => a - b);
    const found = stream === '' ? undefined : await getMessages(broker, stream, seqs);
    for (const step of own) {
      const source = found ? found.get(step.job.seq) : await fromHistory(broker, step.job.ticket);
      if (found ? source?.time === step.job.time : source || step.kind === 'letter') sources.set(step, source);
    }
  }
  return steps.flatMap((step) => (sources.has(step) ? { step, source: sources.get(step) } : []));
}

export async function removeSources(broker: Broker, moved: readonly Loaded[]): Promise<void> {
  const letters = moved.flatMap(({ step, source }) => (step.kind === 'replay' && !step.isGone && source) || []);
  if (letters.length > 0) await removeLetters(broker, letters);
  const queued = moved.filter(({ step }) => step.kind !== 'replay' && !step.isGone);
  const { unstarted = [], tried = [] } = Object.groupBy(queued, ({ step }) =>
    step.kind === 'queue' && step.attempts === step.job.earlierAttempts ? 'unstarted' : 'tried',
  );
  await pMap(tried, ({ step }) => deleteMessage(broker, sourceStreamOf(broker, step), step.job.seq), {
    concurrency: 256,
  });
  for (const [stream, own] of Map.groupBy(unstarted, ({ step }) => sourceStreamOf(broker, step)))
    await removeMessages(
      broker,
      stream,
      own.flatMap(({ source }) => source ?? []),
    );
}
