import type { JSX } from 'preact';
import type { DrainResult, Workers } from '../operations/workers.ts';
import { duration } from '../text/text.ts';
import { drainedText, workerState } from '../text/totals.ts';
import { pathOf, type Query } from './address.ts';
import { usePoll } from './api.ts';
import { changeAt, ChangeButton } from './change.tsx';
import { figureText, FilterForm, JobLink, Loaded, State, Table } from './parts.tsx';

function DrainButton({ host, drained }: { host: string; drained: boolean }): JSX.Element {
  const [label, action] = drained ? ['Undrain', 'undrain'] : ['Drain', 'drain'];
  return (
    <ChangeButton
      label={label}
      change={() =>
        changeAt<DrainResult>(
          `${label} ${host}`,
          `${pathOf('workers', host)}/${action}`,
          {},
          (result) => `${drainedText(result)} ${result.warning ?? ''}`,
        )
      }
    />
  );
}

export function Machines({ query, streams }: { query: Query; streams: string[] }): JSX.Element {
  const table = ({ workers, drained }: Workers): JSX.Element => {
    const isShown = ({ host, stream }: { host: string; stream?: string }): boolean =>
      host.toLowerCase().includes(query.host?.toLowerCase() ?? '') && (!query.stream || stream === query.stream);
    const absent = drained.filter(
      (host) => isShown({ host }) && !workers.some((worker) => worker.host.toLowerCase() === host),
    );
    if (absent.length === 0 && !workers.some(isShown))
      return <p>No workers. The overview has the command that starts one.</p>;
    return (
      <Table label="Machines" head={['Host', 'Stream', 'State', 'Slots', 'Done', 'Failed', 'Running']}>
        {workers.filter(isShown).map((worker) => (
          <tr>
            <th scope="row">
              {worker.host} <DrainButton {...worker} />
            </th>
            <td>{worker.stream}</td>
            <td class="wraps">
              <State state={workerState(worker)} /> {worker.sick}
            </td>
            {[worker.slots, worker.done, worker.failed].map((figure) => (
              <td>{figureText(figure)}</td>
            ))}
            <td class="wraps">
              {worker.jobs.map(({ id, seconds }) => (
                <div key={id}>
                  <JobLink id={id} /> {duration(seconds)}
                </div>
              ))}
            </td>
          </tr>
        ))}
        {absent.map((host) => (
          <tr key={host}>
            <th scope="row">
              {host} <DrainButton host={host} drained />
            </th>
            <td colSpan={6}>
              <State state="drained" /> with no worker running
            </td>
          </tr>
        ))}
      </Table>
    );
  };
  return (
    <>
      <FilterForm
        view="workers"
        query={query}
        fields={[
          { name: 'host', label: 'Host' },
          { name: 'stream', label: 'Stream', choices: streams },
        ]}
      />
      <Loaded from={usePoll<Workers>('workers')}>{table}</Loaded>
    </>
  );
}
