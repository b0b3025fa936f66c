import { isReason } from '../job/reasons.ts';
import { count, grouped } from './text.ts';

const WORDS = {
  cancel: 'cancelled',
  hold: 'held',
  release: 'released',
  retry: 'sent again',
  priority: 'given that priority',
};
const UNCHANGED = {
  cancel: '',
  hold: 'already held',
  release: 'not held',
  retry: 'still open or sent again already',
  priority: 'already at it',
};

type Figures = Record<'matched' | 'changed' | 'unchanged' | 'ended' | 'running' | 'skipped', number> & {
  dryRun: boolean;
};

/** What a control did or would do, in one line. */
export function totalsLine(
  action: keyof typeof WORDS,
  { matched, changed, unchanged, ended, running, skipped, dryRun }: Figures,
): string {
  const others: [number, string][] = [
    [unchanged, UNCHANGED[action]],
    [running, 'running or just started'],
    [ended, 'had already ended'],
    [skipped, action === 'retry' ? 'no longer in the history' : 'not routed yet'],
  ];
  const notes = others.flatMap(([jobs, what]) => (jobs > 0 ? `; ${grouped(jobs)} ${what}` : []));
  return `${grouped(changed)} of ${count(matched, 'job')} ${dryRun ? 'would be ' : ''}${WORDS[action]}${notes.join('')}.`;
}

export function reroutedText({
  stream,
  moved,
  stayed,
  revision,
  dryRun,
}: {
  stream: string;
  moved: Record<string, number>;
  stayed: number;
  revision?: number;
  dryRun: boolean;
}): string {
  const would = dryRun ? 'would be ' : '';
  const parts = Object.entries(moved).map(
    ([to, jobs]) => `${count(jobs, 'job')} ${would}${isReason(to) ? 'dead-lettered as' : 'moved to'} ${to}.`,
  );
  return [
    ...parts,
    `${count(stayed, 'job')} ${dryRun ? 'would stay' : 'stayed'} in ${stream}.`,
    ...(revision ? [`The rules were revision ${revision}.`] : []),
  ].join(' ');
}

export function drainedText({
  host,
  drained,
  dryRun,
  workers,
  running,
}: {
  host: string;
  drained: boolean;
  dryRun: boolean;
  workers: number;
  running: number;
}): string {
  return `${host} ${dryRun ? 'would be' : 'is'} ${drained ? '' : 'un'}drained: ${count(workers, 'worker')}, with ${count(running, 'job')} running.`;
}

export function workerState({ drained, sick, jobs }: { drained: boolean; sick?: string; jobs: unknown[] }): string {
  return drained ? 'drained' : sick ? 'sick' : jobs.length > 0 ? 'busy' : 'idle';
}

export const purgedText = (purged: number, dryRun: boolean): string =>
  `${dryRun ? 'Would delete' : 'Deleted'} ${count(purged, 'dead letter')}.`;

export const SUBMITTED_AGAIN = 'its id has been submitted again since';

export const replayPlace = (to: string): string => (isReason(to) ? `the dead-letter stream again (${to})` : to);

export function replayedLines(
  {
    replayed,
    destinations,
    stayed,
    superseded,
  }: Record<'replayed' | 'stayed' | 'superseded', number> & { destinations: Record<string, number> },
  dryRun: boolean,
): string[] {
  return [
    `${count(replayed, 'job')} ${dryRun ? 'would be ' : ''}replayed.`,
    ...Object.entries(destinations).map(([to, amount]) => `  ${grouped(amount)} to ${replayPlace(to)}`),
    ...(superseded > 0
      ? [`${count(superseded, 'letter')} left out: ${SUBMITTED_AGAIN}. Purge what is no longer needed.`]
      : []),
    ...(stayed > superseded
      ? [`${count(stayed - superseded, 'letter')} cannot be replayed${dryRun ? '' : ': --dry-run says why'}.`]
      : []),
  ];
}
