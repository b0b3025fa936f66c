import type { JSX } from 'preact';
import { useContext, useState } from 'preact/hooks';
import { JOB_STATES } from '../job/record.ts';
import type { JobPage, ListedJob } from '../operations/jobs.ts';
import type { Group } from '../records/filter.ts';
import { count, duration, grouped } from '../text/text.ts';
import { linkTo, type Query, withQuery } from './address.ts';
import { usePoll } from './api.ts';
import { ChangeButton, Propose } from './change.tsx';
import { Controls } from './controls.tsx';
import { FilterForm, JobLink, Loaded, ranFor, State, Table, Time } from './parts.tsx';
import { rerouting } from './stream-card.tsx';

const JOBS_A_PAGE = '50';

function equalTo([name, value]: [string, unknown]): string {
  if (value === null) return `${name} IS NULL`;
  return `${name} = ${typeof value === 'string' ? `'${value.replaceAll("'", "''")}'` : JSON.stringify(value)}`;
}

function Groups({ filter, by }: { filter: Query; by: string }): JSX.Element {
  const rows = (groups: Group[]): JSX.Element => {
    const states = JOB_STATES.filter((state) => groups.some((group) => group.states[state]));
    return (
      <Table label="Groups" head={[by, 'Done', 'Jobs', ...states, 'Ran', 'Left']}>
        {groups.map(({ values, total, states: own, ranSeconds, leftSeconds }) => {
          const where = [...(filter.where ? [`(${filter.where})`] : []), ...Object.entries(values).map(equalTo)].join(
            ' AND ',
          );
          const name = Object.values(values)
            .map((value) => String(value ?? '(none)'))
            .join(', ');
          return (
            <tr key={where}>
              <th scope="row">
                <a href={linkTo('jobs', { ...filter, where })}>{name || '(empty)'}</a>
              </th>
              <td>
                <progress aria-label={`${name} done`} max={total} value={own.done ?? 0} />
              </td>
              {[total, ...states.map((state) => own[state] ?? 0)].map((jobs) => (
                <td>{grouped(jobs)}</td>
              ))}
              <td>{duration(ranSeconds)}</td>
              <td>{leftSeconds === undefined ? '?' : leftSeconds > 0 ? duration(leftSeconds) : '–'}</td>
            </tr>
          );
        })}
      </Table>
    );
  };
  const polled = usePoll<{ groups: Group[] }>(withQuery('jobs', { ...filter, group_by: by }));
  return <Loaded from={polled}>{({ groups }) => (groups.length > 0 ? rows(groups) : <p>No jobs.</p>)}</Loaded>;
}

function JobRow({ job, tick }: { job: ListedJob; tick: JSX.Element | undefined }): JSX.Element {
  const { id, state, stream, priority, acceptedAt, host, attempts, progress, reason, values } = job;
  return (
    <tr>
      <th scope="row">
        {tick}
        <JobLink id={id} />
      </th>
      <td>
        <State state={state} /> {reason}
        {state === 'running' && progress !== undefined && (
          <progress aria-label={`Progress of ${id}`} value={progress} />
        )}
      </td>
      <td>{stream}</td>
      <td>{priority}</td>
      <td>
        <Time at={acceptedAt} />
      </td>
      <td>{host}</td>
      <td>{ranFor(attempts?.at(-1))}</td>
      {Object.values(values).map((value) => (
        <td>{String(value ?? '')}</td>
      ))}
    </tr>
  );
}

function Listing({ filter, cursor }: { filter: Query; cursor: string | undefined }): JSX.Element {
  const polled = usePoll<JobPage>(withQuery('jobs', { ...filter, cursor, limit: JOBS_A_PAGE }));
  const [ticked, setTicked] = useState<string[]>([]);
  const mayChange = useContext(Propose) !== undefined;
  const { ids, ...rest } = filter;
  const selection = { ...rest, ids: ticked.length > 0 ? ticked : ids ? [ids] : undefined, all: true };
  const what =
    ticked.length > 0
      ? count(ticked.length, 'ticked job')
      : Object.values(filter).some(Boolean)
        ? 'every job that matches'
        : 'every job of the farm';
  const tickOf = ({ id }: ListedJob): JSX.Element => (
    <input
      type="checkbox"
      aria-label={`Tick ${id}`}
      checked={ticked.includes(id)}
      onChange={() => setTicked(ticked.includes(id) ? ticked.filter((other) => other !== id) : [...ticked, id])}
    />
  );
  const page = ({ jobs, next }: JobPage): JSX.Element => (
    <>
      {mayChange && (
        <div class="bar">
          <span>For {what}:</span>
          <Controls selection={selection} what={what} />
          {filter.stream && <ChangeButton label="Reroute" change={() => rerouting(filter.stream ?? '', selection)} />}
        </div>
      )}
      <Table
        label="Jobs"
        head={['Job', 'State', 'Stream', 'Priority', 'Accepted', 'Host', 'Ran', ...Object.keys(jobs[0]?.values ?? {})]}
      >
        {jobs.map((job) => (
          <JobRow key={job.ticket} job={job} tick={mayChange ? tickOf(job) : undefined} />
        ))}
      </Table>
      <p class="bar">
        {cursor && <a href={linkTo('jobs', filter)}>Newest</a>}
        {next && <a href={linkTo('jobs', { ...filter, cursor: next })}>Older</a>}
      </p>
    </>
  );
  return <Loaded from={polled}>{(found) => (found.jobs.length > 0 ? page(found) : <p>No jobs.</p>)}</Loaded>;
}

export function Jobs({ query, streams }: { query: Query; streams: string[] }): JSX.Element {
  const { group_by: by, cursor, ...filter } = query;
  const fields = [
    { name: 'where', label: 'Where', hint: "shot = 'sh010'" },
    { name: 'ids', label: 'Id' },
    { name: 'state', label: 'State', choices: JOB_STATES.filter((state) => state !== 'unknown') },
    { name: 'stream', label: 'Stream', choices: streams },
    { name: 'since', label: 'Since', hint: '2h' },
    { name: 'group_by', label: 'Group by', hint: 'shot,user' },
  ];
  return (
    <>
      <FilterForm view="jobs" query={query} fields={fields} />
      {by ? (
        <Groups filter={filter} by={by} />
      ) : (
        <Listing key={JSON.stringify(filter)} filter={filter} cursor={cursor} />
      )}
    </>
  );
}
