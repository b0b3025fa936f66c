import pMap from 'p-map';
import { poolConsumers, settingsOf } from '../farm/pool.ts';
import { unroutedJobs } from '../farm/unrouted.ts';
import { type JobRecord, withoutOutput } from '../job/record.ts';
import { queueOf } from '../records/figures.ts';
import type { Filter, Surroundings } from '../records/filter.ts';
import type { Queue } from '../records/job-index.ts';
import { JOBS_A_QUESTION, type JobsAnswer, type JobsQuestion } from '../records/questions.ts';
import { unroutedRecord } from '../records/unrouted-records.ts';
import type { Supervisor } from './supervisor.ts';

/** With more than these unrouted, a selection has only the oldest of them. */
const MOST_UNROUTED = 20_000;

/** Brings the index up to now, and gathers what a selection needs beside it. */
export async function surroundingsOf(
  supervisor: Supervisor,
  filter: Filter,
  needsFacts: boolean,
): Promise<Surroundings> {
  const { broker, records, workers } = supervisor;
  const farm = supervisor.farm();
  for (const stream of filter.streams ?? []) settingsOf(farm, stream);
  const unrouted: JobRecord[] = [];
  for await (const jobs of unroutedJobs(broker, supervisor.checkpoint()))
    if (unrouted.push(...jobs.flatMap((job) => unroutedRecord(job) ?? [])) > MOST_UNROUTED) break;
  await records.catchUp();
  if (needsFacts || filter.where !== undefined) await records.facts.read(farm.rules.farm);
  // A stream that cannot be read just now has its jobs as the records say.
  const queuesOf = (stream: string): Promise<Queue[]> =>
    poolConsumers(broker, stream).then(
      (consumers) => consumers.map((consumer) => queueOf(broker, stream, consumer)),
      () => [],
    );
  const queues = (await pMap(await records.index.call('streamsWaiting'), queuesOf, { concurrency: 16 })).flat();
  const slots: Record<string, number> = {};
  for (const worker of workers.members()) slots[worker.stream] = (slots[worker.stream] ?? 0) + worker.slots;
  const handedOut = Object.fromEntries(queues.map(({ stream, shelf, handedOut: seq }) => [`${stream} ${shelf}`, seq]));
  return {
    fields: farm.rules.farm.fields,
    incoming: broker.names.incoming,
    now: broker.now(),
    handedOut,
    slots,
    unrouted,
  };
}

export async function answerJobs(
  supervisor: Supervisor,
  { filter, paging, groupBy }: JobsQuestion,
): Promise<JobsAnswer> {
  const { index } = supervisor.records;
  const around = await surroundingsOf(supervisor, filter, groupBy !== undefined);
  if (groupBy) return { jobs: [], groups: await index.call('groups', filter, around, groupBy) };
  const limit = Math.min(paging?.limit ?? JOBS_A_QUESTION, JOBS_A_QUESTION);
  const found = await index.call('select', filter, around, { ...paging, limit: limit + 1 });
  // Output and results are for `why` and `logs`, and a page must fit in one message.
  let room = supervisor.broker.maxPayload * 0.8;
  const jobs = found
    .slice(0, limit)
    .map(({ record, values }) => ({
      values,
      record: { ...withoutOutput(record), result: undefined, moves: undefined },
    }))
    .filter((job) => (room -= Buffer.byteLength(JSON.stringify(job))) > 0);
  return { jobs, next: jobs.length < found.length ? jobs.at(-1)?.record.ticket : undefined };
}
