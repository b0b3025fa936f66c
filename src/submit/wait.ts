import type { Broker } from '../broker/connect.ts';
import { UsageError } from '../job/errors.ts';
import type { Ending, JobEvent } from '../job/events.ts';
import { journalSeqOf } from '../job/message.ts';
import { Wakeup } from '../system/async.ts';

export interface JobEnd {
  id: string;
  /** `done`, `cancelled`, `lost`, a dead-letter reason, or `unknown` for a job that is past the farm's history. */
  outcome: Ending | 'unknown' | 'not-submitted';
  detail?: string;
}

export interface WaitOptions {
  /** Called as each job ends. */
  onEnd?: (end: JobEnd) => void;
  signal?: AbortSignal;
}

/** Soon at first, since a job that has only just ended may not be on record yet. */
const ASK_AFTER_MS = { first: 100, most: 1500 };
const ASK_ABOUT = 500;

/**
 * Follows jobs to their ends. Events tell at once, but can be missed, and plain workers send none. So the router is
 * also asked about the oldest jobs that are still open.
 */
export async function waitForEnds(
  broker: Broker,
  jobs: readonly ({ id: string; seq: number } | Error)[],
  { onEnd, signal }: WaitOptions,
): Promise<JobEnd[]> {
  const given: unknown = jobs;
  if (!Array.isArray(given) || !jobs.every((job) => job instanceof Error || Number.isInteger(job.seq)))
    throw new UsageError('wait takes a list of receipts.');
  const open = new Map(jobs.flatMap((job) => (job instanceof Error ? [] : [[job.seq, job.id] as const])));
  const ends = new Map<number, JobEnd>();
  const finished = new Wakeup();
  const end = (seq: number, { outcome, detail }: Omit<JobEnd, 'id'>): void => {
    const id = open.get(seq);
    if (id === undefined) return;
    open.delete(seq);
    ends.set(seq, { id, outcome, detail });
    onEnd?.({ id, outcome, detail });
    if (open.size === 0) finished.wake();
  };
  const listening = new AbortController();
  signal?.addEventListener('abort', () => finished.wake(), { signal: listening.signal });
  broker.listen(
    broker.names.event('*', '*'),
    listening.signal,
    ({ id, ticket, outcome, detail }: Partial<JobEvent>) => {
      const seq = journalSeqOf(ticket ?? '');
      if (outcome && outcome !== 'retry' && open.get(seq) === id) end(seq, { outcome, detail });
    },
  );
  try {
    for (let pauseMs = ASK_AFTER_MS.first; open.size > 0; pauseMs = Math.min(pauseMs * 4, ASK_AFTER_MS.most)) {
      signal?.throwIfAborted();
      const asked: [number, string][] = [];
      for (const job of open) if (asked.push(job) === ASK_ABOUT) break;
      const answer = await broker.ask<[number, JobEnd][]>(broker.names.ask('ends'), { jobs: asked }, 10_000);
      for (const [seq, found] of answer ?? []) end(seq, found);
      if (open.size > 0 && answer?.length !== asked.length && !signal?.aborted) await finished.waitAtMost(pauseMs);
    }
  } finally {
    listening.abort();
  }
  return jobs.flatMap((job) =>
    job instanceof Error ? { id: '', outcome: 'not-submitted', detail: job.message } : (ends.get(job.seq) ?? []),
  );
}
