import type { Broker } from '../farm/broker.ts';
import { UsageError } from '../job/errors.ts';
import type { JobEvent } from '../job/events.ts';
import { incomingSeqOf } from '../job/message.ts';
import { type End, ENDS_WITHIN_MS, type JobNews, JOBS_A_QUESTION, type Receipted } from '../records/questions.ts';
import { sleep, untilAborted } from '../system/async.ts';

export interface JobEnd extends Omit<End, 'outcome'> {
  id: string;
  outcome: End['outcome'] | 'not-submitted';
}

export interface WaitOptions {
  /** Called as each job ends. */
  onEnd?: (end: JobEnd) => void;
  /** Called with the share of all the work that is done, from 0 to 1, running jobs' own progress included. */
  onProgress?: (fraction: number) => void;
  signal?: AbortSignal;
}

const NO_ROUTER_PAUSE_MS = 500;
/** A little longer between questions lets one answer carry more ends. */
const PAUSE_MS_A_JOB = 0.02;

/**
 * Follows jobs to their ends. The router holds each question until one of its jobs has ended. Only while none answers
 * does this listen to the workers' events, since every waiter would get those of every job.
 */
export async function waitForEnds(
  broker: Broker,
  jobs: readonly ({ id: string; seq: number } | Error)[],
  { onEnd, onProgress, signal }: WaitOptions,
): Promise<JobEnd[]> {
  const given: unknown = jobs;
  if (!Array.isArray(given) || !jobs.every((job) => job instanceof Error || Number.isInteger(job.seq)))
    throw new UsageError('wait takes a list of receipts.');
  const open = new Map(jobs.flatMap((job) => (job instanceof Error ? [] : [[job.seq, job.id] as const])));
  const ends = new Map<number, JobEnd>();
  const progress = new Map<number, number>();
  const stopped = new AbortController();
  const end = (seq: number, found: End): void => {
    const id = open.get(seq);
    if (id === undefined) return;
    open.delete(seq);
    progress.delete(seq);
    ends.set(seq, { id, ...found });
    onEnd?.({ id, ...found });
    if (open.size === 0) stopped.abort();
  };
  const hear = ({ id, ticket, outcome, detail, result }: Partial<JobEvent>): void => {
    const seq = incomingSeqOf(ticket ?? '');
    if (outcome && outcome !== 'retry' && open.get(seq) === id) end(seq, { outcome, detail, result });
  };
  const ask = async (asked: Receipted[], waits: boolean): Promise<boolean> => {
    const asking = broker.ask<JobNews>(broker.names.ask('ends'), { jobs: asked, waits }, ENDS_WITHIN_MS * 3);
    const answer = await untilAborted(asking, stopped.signal);
    for (const [seq] of answer ? asked : []) progress.delete(seq);
    for (const [seq, fraction] of answer?.progress ?? []) progress.set(seq, fraction);
    for (const [seq, found] of answer?.ends ?? []) end(seq, found);
    onProgress?.(progress.values().reduce((sum, fraction) => sum + fraction, ends.size) / (ends.size + open.size));
    return answer !== undefined;
  };
  signal?.addEventListener('abort', () => stopped.abort(), { signal: stopped.signal });
  let hearing: AbortController | undefined;
  try {
    for (let skipped = 0; open.size > 0;) {
      signal?.throwIfAborted();
      const oldest = open.entries().take(JOBS_A_QUESTION).toArray();
      const before = open.size;
      if (await ask(oldest, true)) {
        hearing?.abort();
        hearing = undefined;
        // While the oldest are slow, the others are asked about in turn.
        skipped = skipped + JOBS_A_QUESTION < open.size ? skipped + JOBS_A_QUESTION : 0;
        if (before - open.size === oldest.length) continue;
        if (skipped > 0) await ask(open.entries().drop(skipped).take(JOBS_A_QUESTION).toArray(), false);
        await sleep(oldest.length * PAUSE_MS_A_JOB, stopped.signal);
      } else {
        if (!hearing) broker.listen(broker.names.event('*', '*'), (hearing = new AbortController()).signal, hear);
        await sleep(NO_ROUTER_PAUSE_MS, stopped.signal);
      }
    }
  } finally {
    hearing?.abort();
    stopped.abort();
  }
  return jobs.flatMap((job) =>
    job instanceof Error ? { id: '', outcome: 'not-submitted', detail: job.message } : (ends.get(job.seq) ?? []),
  );
}
