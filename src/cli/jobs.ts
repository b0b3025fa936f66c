import { Option } from '@commander-js/extra-typings';
import type { Broker } from '../farm/broker.ts';
import { FarmError } from '../job/errors.ts';
import { JOB_STATES } from '../job/record.ts';
import { groupJobs, type JobPage, type ListedJob, listJobs, waitForJobs } from '../operations/jobs.ts';
import type { Selection } from '../operations/selection.ts';
import type { Group } from '../records/filter.ts';
import type { FieldValue } from '../rules/farm.ts';
import { table } from '../text/table.ts';
import { duration, grouped, printable } from '../text/text.ts';
import { filteringCommand, IDS, selectionOf } from './filter.ts';
import { wholeNumber } from './options.ts';
import { print, reportEnds, writeOut } from './output.ts';
import { progressBar } from './progress-bar.ts';
import { withBroker } from './with-broker.ts';

const SHOWN_ON_A_TERMINAL = 50;

const cell = (value: FieldValue | null | undefined): string => printable(String(value ?? '-'), 80);

function rowOf({
  id,
  state,
  stream,
  priority,
  host,
  attempts = [],
  progress,
  acceptedAt,
  reason,
  values,
}: ListedJob): string[] {
  const { startedAt, endedAt } = attempts.at(-1) ?? {};
  const ran =
    startedAt && duration(Math.max(0, (endedAt ? Date.parse(endedAt) : Date.now()) - Date.parse(startedAt)) / 1000);
  const note = reason ?? (state === 'running' && progress !== undefined ? `${Math.floor(progress * 100)}%` : undefined);
  return [
    printable(id),
    ...[state, stream, priority, acceptedAt?.replace(/\.\d+/, ''), host, ran, note, ...Object.values(values)].map(cell),
  ];
}

function groupsText(groups: Group[]): string {
  if (groups.length === 0) return 'No jobs.';
  const states = JOB_STATES.filter((state) => groups.some((group) => group.states[state]));
  const figures = ['JOBS', ...states.map((state) => state.toUpperCase()), 'RAN', 'LEFT'];
  const rows = groups.map(({ values, total, states: own, ranSeconds, leftSeconds }) => [
    ...Object.values(values).map(cell),
    ...[total, ...states.map((state) => own[state] ?? 0)].map(grouped),
    duration(ranSeconds),
    leftSeconds === undefined ? '?' : leftSeconds > 0 ? duration(leftSeconds) : '-',
  ]);
  return table([...Object.keys(groups[0]?.values ?? {}).map((name) => name.toUpperCase()), ...figures], rows, figures);
}

/** A table for a terminal. A pipe gets every job, with tabs between the columns and no heading. */
async function list(
  broker: Broker,
  selection: Selection,
  { limit, json }: { limit?: number; json?: boolean },
): Promise<void> {
  const isTable = process.stdout.isTTY && !json;
  const shown: JobPage = { jobs: [] };
  for await (const { jobs, next } of listJobs(broker, selection, limit ?? (isTable ? SHOWN_ON_A_TERMINAL : Infinity))) {
    if (isTable) Object.assign(shown, { jobs: [...shown.jobs, ...jobs], next });
    else if (!(await writeOut(jobs.map((job) => `${json ? JSON.stringify(job) : rowOf(job).join('\t')}\n`).join(''))))
      return;
  }
  if (!isTable) return;
  const head = [
    'ID',
    'STATE',
    'STREAM',
    'PRIORITY',
    'ACCEPTED',
    'HOST',
    'RAN',
    'NOTE',
    ...Object.keys(shown.jobs[0]?.values ?? {}).map((name) => name.toUpperCase()),
  ];
  print(shown.jobs.length > 0 ? table(head, shown.jobs.map(rowOf), ['RAN']) : 'No jobs.');
  if (shown.next) print('There are more: raise --limit, or use --group-by.');
}

async function wait(broker: Broker, selection: Selection, options: { json?: boolean }): Promise<void> {
  const bar = progressBar('Waiting for jobs');
  let total = 0;
  const ends = await waitForJobs(broker, selection, {
    onSelected: (jobs) => bar.update(0, (total = jobs)),
    onProgress: (share) => bar.update(share * total, total),
  }).finally(bar.stop);
  if (ends.length === 0) throw new FarmError('No job matches, so there is nothing to wait for.');
  if (options.json) await writeOut(ends.map((end) => `${JSON.stringify(end)}\n`).join(''));
  reportEnds(ends, options);
}

export const command = filteringCommand('jobs', 'list, group or follow jobs, newest first')
  .argument(...IDS)
  .option(
    '--limit <jobs>',
    `how many to list (default: ${SHOWN_ON_A_TERMINAL} on a terminal, and otherwise all)`,
    wholeNumber(1, 1e9),
  )
  .option('--group-by <names>', 'count by these, as in shot or shot,user')
  .addOption(
    new Option('--wait', 'follow the jobs to their ends; exit 1 unless all are done').conflicts(['groupBy', 'limit']),
  )
  .action((ids, options) =>
    withBroker(options, 'operator', async (broker) => {
      const selection = selectionOf(ids, options);
      if (options.wait) return wait(broker, selection, options);
      if (options.groupBy === undefined) return list(broker, selection, options);
      const groups = (await groupJobs(broker, selection, options.groupBy)).slice(0, options.limit);
      if (options.json) await writeOut(groups.map((group) => `${JSON.stringify(group)}\n`).join(''));
      else print(groupsText(groups));
    }),
  );
