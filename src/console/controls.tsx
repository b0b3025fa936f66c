import { isOpen, type JobState } from '../job/record.ts';
import type { ControlResult } from '../operations/control.ts';
import type { Selection } from '../operations/selection.ts';
import type { JSX } from 'preact';
import { totalsLine } from '../text/totals.ts';
import { changeAt, ChangeButton } from './change.tsx';

type Action = Parameters<typeof totalsLine>[0];

const OF_OPEN_JOBS: [label: string, Action, to?: string][] = [
  ['Hold', 'hold'],
  ['Release', 'release'],
  ['High priority', 'priority', 'high'],
  ['Normal priority', 'priority', 'normal'],
  ['Low priority', 'priority', 'low'],
  ['Cancel', 'cancel'],
];

/** `what` names the selection for people. With `state`, only what suits it is offered. */
export function Controls({
  selection,
  what,
  state,
}: {
  selection: Selection;
  what: string;
  state?: JobState;
}): JSX.Element {
  const offered = [...OF_OPEN_JOBS, ['Retry', 'retry'] satisfies (typeof OF_OPEN_JOBS)[number]].filter(([, action]) => {
    if (!state) return true;
    if (!isOpen(state)) return action === 'retry' || (action === 'cancel' && state === 'lost');
    return action !== 'retry' && action !== (state === 'held' ? 'hold' : 'release');
  });
  return (
    <>
      {offered.map(([label, action, to]) => (
        <ChangeButton
          key={label}
          label={label}
          change={() =>
            changeAt<ControlResult>(`${label}: ${what}`, `jobs/${action}`, { ...selection, to }, (result) =>
              totalsLine(action, result),
            )
          }
        />
      ))}
    </>
  );
}
