import type { Broker } from '../farm/broker.ts';
import { incomingSeqOf } from '../job/message.ts';
import type { Group, Listed } from '../records/filter.ts';
import { JOBS_A_QUESTION, type JobsAnswer, type JobsQuestion } from '../records/questions.ts';
import { type JobEnd, waitForEnds, type WaitOptions } from '../submit/wait.ts';
import { askRouter } from './ask-lead.ts';
import { filterOf, type Selection } from './selection.ts';
import { type JobView, viewOf } from './view.ts';

/** A job of a listing. It lacks its output and result, and has the values that the selector has read. */
export type ListedJob = JobView & Pick<Listed, 'values'>;

export interface JobPage {
  jobs: ListedJob[];
  /** The cursor of the next page, if there is one. */
  next?: string;
}

async function askJobs(
  broker: Broker,
  selection: Selection,
  question: Omit<JobsQuestion, 'filter'>,
): Promise<JobsAnswer> {
  return askRouter<JobsAnswer>(broker, 'jobs', { filter: filterOf(selection), ...question });
}

/** Newest first. A page may be shorter than `limit` and still have a next. */
export async function pageOfJobs(
  broker: Broker,
  selection: Selection,
  limit: number,
  cursor?: string,
): Promise<JobPage> {
  const { jobs, next } = await askJobs(broker, selection, { paging: { limit, after: cursor } });
  return { jobs: jobs.map(({ record, values }) => ({ ...viewOf(record), values })), next };
}

export async function* listJobs(broker: Broker, selection: Selection, limit = Infinity): AsyncGenerator<JobPage> {
  for (let [left, cursor]: [number, string?] = [limit]; left > 0;) {
    const page: JobPage = await pageOfJobs(broker, selection, Math.min(left, JOBS_A_QUESTION), cursor);
    yield page;
    [left, cursor] = [page.next === undefined ? 0 : left - page.jobs.length, page.next];
  }
}

export async function groupJobs(broker: Broker, selection: Selection, by: string | string[]): Promise<Group[]> {
  const groupBy = [by].flat().flatMap((names) => names.split(',').map((name) => name.trim()));
  return (await askJobs(broker, selection, { groupBy })).groups ?? [];
}

/** Follows the jobs that are selected now to their ends, oldest first. One that has been replayed counts once. */
export async function waitForJobs(
  broker: Broker,
  selection: Selection,
  options: WaitOptions & { onSelected?: (jobs: number) => void },
): Promise<JobEnd[]> {
  const jobs: { id: string; seq: number }[] = [];
  for (let after: string | undefined, isFirst = true; isFirst || after; isFirst = false) {
    const page = await askJobs(broker, selection, { paging: { limit: JOBS_A_QUESTION, after, oldestFirst: true } });
    for (const { record } of page.jobs)
      if (!record.replayedAs) jobs.push({ id: record.id, seq: incomingSeqOf(record.ticket) });
    after = page.next;
  }
  options.onSelected?.(jobs.length);
  return waitForEnds(broker, jobs, options);
}
