import type { RulesChange } from '../operations/rules.ts';
import { linkTo, pathOf } from './address.ts';
import { usePoll } from './api.ts';
import { Loaded, Table, Text, Time } from './parts.tsx';
import type { JSX } from 'preact';

export function RulesHistory(): JSX.Element {
  const table = ({ revisions }: { revisions: RulesChange[] }): JSX.Element => (
    <Table label="Revisions" head={['Revision', 'Time', 'Host', 'Changes']}>
      {revisions.map(({ number, isActive, time, host, changes }) => (
        <tr key={number}>
          <th scope="row">
            <a href={linkTo(`rules/${number}`)}>Revision {number}</a>{' '}
            {isActive && <span class="state done">in force</span>}
          </th>
          <td>
            <Time at={time} />
          </td>
          <td>{host}</td>
          <td class="wraps">
            {changes?.map((change) => (
              <div>{change}</div>
            ))}
          </td>
        </tr>
      ))}
    </Table>
  );
  return <Loaded from={usePoll<{ revisions: RulesChange[] }>('rules?limit=200', 5000)}>{table}</Loaded>;
}

export function RulesRevision({ number }: { number: string }): JSX.Element {
  return (
    <Loaded from={usePoll<{ text: string; number: number }>(pathOf('rules', number), Infinity)}>
      {(found) => (
        <>
          <h2>Revision {found.number}</h2>
          <p>
            To go back to it: <code>render-router rules show {found.number} &gt; routes.yaml</code>
          </p>
          <Text label="routes.yaml">{found.text}</Text>
        </>
      )}
    </Loaded>
  );
}
