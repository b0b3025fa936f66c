import type { Broker } from '../farm/broker.ts';
import { drainedHosts, setDrained } from '../farm/drained.ts';
import { presentWorkers, type WorkerPresence } from '../farm/presence.ts';
import { sleep } from '../system/async.ts';
import { didYouMean } from '../text/suggest.ts';
import { count, quote } from '../text/text.ts';

const HEEDED_WITHIN_MS = 5000;

export interface WorkerView {
  host: string;
  stream: string;
  slots: number;
  jobs: { id: string; startedAt: string; seconds: number }[];
  /** Attempts since it started. Absent for a plain client. */
  done?: number;
  failed?: number;
  drained: boolean;
  /** Its last failure, while it is benched. */
  sick?: string;
}

export interface Workers {
  workers: WorkerView[];
  /** Every drained host, those with no worker running included. */
  drained: string[];
}

async function presences(broker: Broker): Promise<{ now: number; workers: WorkerPresence[] }> {
  for (const workers: WorkerPresence[] = []; ;) {
    const page = await broker.ask<{ now: number; workers: WorkerPresence[] }>(
      broker.names.ask('workers'),
      { after: workers.at(-1)?.id },
      3000,
    );
    if (!page) return { now: broker.now(), workers: await presentWorkers(broker) };
    if (page.workers.length === 0) return { now: page.now, workers };
    workers.push(...page.workers);
  }
}

export async function listWorkers(broker: Broker): Promise<Workers> {
  const [{ now, workers }, drained] = await Promise.all([presences(broker), drainedHosts(broker)]);
  const views = workers.map(
    ({ host, stream, capacity, slots, jobs, done, failed, drained: isDrained = false, sick }) => ({
      host,
      stream,
      slots: capacity ?? slots,
      jobs: jobs.flatMap(({ id, startedAt }) =>
        Math.abs(startedAt) < 1e15
          ? { id, startedAt: new Date(startedAt).toISOString(), seconds: Math.max(0, now - startedAt) / 1000 }
          : [],
      ),
      done,
      failed,
      drained: isDrained,
      sick,
    }),
  );
  return {
    drained,
    workers: views.toSorted((a, b) =>
      `${a.host} ${a.stream}`.localeCompare(`${b.host} ${b.stream}`, 'en', { numeric: true }),
    ),
  };
}

export interface DrainResult {
  host: string;
  drained: boolean;
  dryRun: boolean;
  workers: number;
  running: number;
  warning?: string;
}

/** Returns once the host's workers have heeded it. It lasts through their restart. */
export async function drainHost(broker: Broker, host: string, drained: boolean, dryRun = false): Promise<DrainResult> {
  if (!dryRun) await setDrained(broker, host, drained);
  for (const until = performance.now() + HEEDED_WITHIN_MS; ; await sleep(50)) {
    const all = (await listWorkers(broker)).workers;
    const own = all.filter((worker) => worker.host.toLowerCase() === host.toLowerCase());
    const deaf = dryRun ? [] : own.filter((worker) => worker.drained !== drained);
    if (deaf.length > 0 && performance.now() < until) continue;
    const none = `No worker runs on ${quote(host)} now.${didYouMean(
      host,
      all.map((worker) => worker.host),
    )}`;
    const warning =
      deaf.length > 0
        ? `${count(deaf.length, 'worker')} did not heed it: a plain NATS client must be stopped by hand.`
        : own.length === 0
          ? none
          : undefined;
    return {
      host,
      drained,
      dryRun,
      workers: own.length,
      running: own.reduce((sum, { jobs }) => sum + jobs.length, 0),
      warning,
    };
  }
}
