import type { Broker } from '../broker/connect.ts';
import { oldestAccepted } from '../broker/moved-in.ts';
import { brokerNow, isPausedByOperator, isQuiet, type Pinned, pinnedConsumers } from '../broker/pool.ts';
import type { WorkerPresence } from '../broker/roster.ts';
import type { Run } from '../broker/runs.ts';
import { acceptedMillisOf } from '../job/message.ts';
import type { Counts, StreamFigures } from './status.ts';

const HOSTS_SHOWN = 50;

export function isRunning(run: Run, workers: readonly WorkerPresence[]): boolean {
  return run.state === 'running' && workers.some(({ id }) => id === run.worker);
}

/**
 * The broker counts the jobs that it has handed out, but cannot tell a running one from one that awaits a retry.
 * The records can. The rest are short or a plain client's: running, unless the consumer has been quiet for a lease.
 */
async function priorityCounts(
  broker: Broker,
  consumer: Pinned,
  runs: Run[],
  workers: WorkerPresence[],
): Promise<Counts & { unrecorded: number }> {
  const live = runs.filter((run) => isRunning(run, workers)).length;
  const idle = runs.filter((run) => run.state !== 'failed' && !isRunning(run, workers));
  const rest = Math.max(0, consumer.num_ack_pending - runs.length);
  const abandoned = isQuiet(consumer, broker.uptimeMs) ? rest : 0;
  const retrying = Math.min(idle.length, consumer.num_ack_pending) + abandoned;

  const from = abandoned > 0 ? consumer.ack_floor : consumer.delivered;
  const now = brokerNow(consumer);
  let oldest = consumer.num_pending + abandoned > 0 ? await oldestAccepted(broker, consumer, from.stream_seq + 1) : now;
  if (retrying > 0) for (const { job } of idle) oldest = Math.min(oldest, acceptedMillisOf(job.ticket));
  return {
    waiting: consumer.num_pending,
    running: live + rest - abandoned,
    retrying,
    oldestSeconds: Math.max(0, now - oldest) / 1000,
    unrecorded: rest - abandoned,
  };
}

/** A few requests, however deep the stream is. */
export async function streamFigures(
  broker: Broker,
  stream: string,
  everyRun: Run[],
  everyWorker: WorkerPresence[],
): Promise<StreamFigures> {
  const runs = everyRun.filter(({ job }) => job.stream === stream);
  const workers = everyWorker.filter((worker) => worker.stream === stream);
  const consumers = await pinnedConsumers(broker, stream);
  const counts = await Promise.all(
    consumers.map((consumer) =>
      priorityCounts(
        broker,
        consumer,
        runs.filter(({ job }) => job.priority === consumer.priority),
        workers,
      ),
    ),
  );
  const sum = (key: keyof (typeof counts)[number]): number => counts.reduce((total, each) => total + each[key], 0);
  // A client that does not announce itself shows only by a pull that stays open, or by a job that it holds.
  const announced = workers.length > 0;
  const pulling = Math.max(
    ...consumers.map(({ num_waiting: pulls, num_pending: jobs }) => (announced && jobs > 0 ? 0 : pulls)),
  );
  const holding = announced ? 0 : sum('unrecorded');
  return {
    waiting: sum('waiting'),
    running: sum('running'),
    retrying: sum('retrying'),
    oldestSeconds: Math.max(...counts.map(({ oldestSeconds }) => oldestSeconds)),
    workers: workers.filter(({ slots }) => slots > 0).length + Math.max(pulling, Math.min(holding, 1)),
    slots: workers.reduce((total, { slots }) => total + slots, pulling + holding),
    hosts: [...new Set(workers.map(({ host }) => host))].toSorted().slice(0, HOSTS_SHOWN),
    paused: consumers.some(isPausedByOperator),
    priorities: Object.fromEntries(
      counts.map(({ unrecorded: _, ...each }, index) => [consumers[index]?.priority ?? '', each]),
    ),
  };
}
