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
