import { isOpen } from '../job/record.ts';
import type { JobLog } from '../operations/logs.ts';
import type { Story } from '../operations/why.ts';
import { linkTo, pathOf, type Query, withQuery } from './address.ts';
import { usePoll } from './api.ts';
import { Controls } from './controls.tsx';
import { Facts, Loaded, ranFor, State, Table, Text, Time } from './parts.tsx';
import type { JSX } from 'preact';

function Output({ id, attempt }: { id: string; attempt: string | undefined }): JSX.Element {
  const polled = usePoll<JobLog>(withQuery(`${pathOf('jobs', id)}/logs`, { attempt }), 1000);
  return (
    <Loaded from={polled}>
      {(log) => (
        <>
          <h3>Output{log.attempt && ` of attempt ${log.attempt}`}</h3>
          <Text label="Output">{log.text || 'Nothing printed.'}</Text>
        </>
      )}
    </Loaded>
  );
}

function Attempts({ id, attempts = [] }: Story): JSX.Element | null {
  if (attempts.length === 0) return null;
  return (
    <Table label="Attempts" head={['Attempt', 'Host', 'Started', 'Ran', 'Outcome', 'Exit', 'Detail']}>
      {attempts.map((attempt) => (
        <tr key={attempt.startedAt}>
          <th scope="row">
            <a href={linkTo(pathOf('jobs', id), { attempt: String(attempt.attempt) })}>Attempt {attempt.attempt}</a>
          </th>
          <td>{attempt.host}</td>
          <td>
            <Time at={attempt.startedAt} />
          </td>
          <td>{ranFor(attempt)}</td>
          <td>
            <State state={attempt.outcome ?? 'running'} />
          </td>
          <td>{attempt.signal ?? attempt.exitCode}</td>
          <td class="wraps">{attempt.detail}</td>
        </tr>
      ))}
    </Table>
  );
}

export function Job({ id, query }: { id: string; query: Query }): JSX.Element {
  const story = (job: Story): JSX.Element => (
    <>
      <div class="bar">
        <h2>{id}</h2>
        <State state={job.state} />
        {job.state === 'running' && job.progress !== undefined && (
          <span>
            <progress aria-label="Progress" value={job.progress} /> {Math.floor(job.progress * 100)}%
          </span>
        )}
        <Controls
          selection={{ ids: [id], state: isOpen(job.state) ? undefined : job.state }}
          what={id}
          state={job.state}
        />
        {job.state === 'dead' && <a href={linkTo(pathOf('dead-letters', id))}>Its dead letter</a>}
      </div>
      <Facts
        facts={{
          Stream: job.stream,
          Priority: job.priority,
          Route: job.route,
          Rules: job.revision && <a href={linkTo(`rules/${job.revision}`)}>revision {job.revision}</a>,
          Accepted: <Time at={job.acceptedAt} />,
          Ended: job.endedAt && <Time at={job.endedAt} />,
          'Waiting for': job.waitingFor,
          'Jobs ahead': job.ahead,
          Reason: job.reason,
          Detail: job.detail,
          Result: JSON.stringify(job.result),
          'Earlier jobs with this id': job.others.map(({ state }) => state).join(', '),
        }}
      />
      <Attempts {...job} />
      {job.attempt !== undefined && <Output id={id} attempt={query.attempt} />}
      {!!job.history?.length && (
        <>
          <h3>History</h3>
          <Text label="History">{job.history.join('\n')}</Text>
        </>
      )}
    </>
  );
  return <Loaded from={usePoll<Story>(pathOf('jobs', id), 1000)}>{story}</Loaded>;
}
