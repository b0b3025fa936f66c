import type { JSX } from 'preact';
import type { FarmStatus, StreamStatus } from '../observe/status.ts';
import type { Rerouted } from '../operations/reroute.ts';
import { count, duration, grouped } from '../text/text.ts';
import { reroutedText } from '../text/totals.ts';
import { workCommand } from '../text/work-command.ts';
import { linkTo, pathOf } from './address.ts';
import { call } from './api.ts';
import { type Change, changeAt, ChangeButton } from './change.tsx';
import { DepthChart } from './chart.tsx';
import { figureText } from './parts.tsx';

const HOSTS_NAMED = 4;

export function Figure({
  label,
  value,
  isBad,
  note,
  href,
}: {
  label: string;
  value: string;
  isBad?: boolean;
  note?: string;
  href?: string;
}): JSX.Element {
  const body = (
    <>
      <b>{value}</b> <span>{label}</span>
    </>
  );
  return (
    <div class={isBad ? 'figure bad' : 'figure'}>
      {href ? <a href={href}>{body}</a> : body}
      <small>{note}</small>
    </div>
  );
}

const some = (names: string[], all: number): string =>
  names.join(', ') + (all > names.length ? ` and ${all - names.length} more` : '');

function pausing({ name, paused, waiting = 0, retrying = 0, running = 0 }: StreamStatus): Change {
  const queued = count(waiting + retrying, 'job');
  return {
    title: `${paused ? 'Resume' : 'Pause'} ${name}`,
    preview: () =>
      Promise.resolve(
        paused
          ? `${queued} could start.`
          : `${queued} would not start, and ${count(running, 'running job')} would finish.`,
      ),
    make: () =>
      call(`${pathOf('streams', name)}/${paused ? 'resume' : 'pause'}`, {}).then(
        () => `${name} is ${paused ? 'resumed' : 'paused'}.`,
      ),
  };
}

export function rerouting(stream: string, selection: object = {}): Change {
  return changeAt<Rerouted>(
    `Reroute the jobs of ${stream}`,
    `${pathOf('streams', stream)}/reroute`,
    selection,
    (result) => [reroutedText(result), ...result.warnings].join(' '),
  );
}

export function StreamCard({ stream, status }: { stream: StreamStatus; status: FarmStatus }): JSX.Element {
  const { name, waiting, running, retrying, held, workers, slots, hosts = [], oldestSeconds, routedAMinute } = stream;
  const firing = new Set(status.alarms.filter((alarm) => alarm.stream === name).map(({ alarm }) => alarm));
  const tags = [stream.paused && 'paused', stream.dropped && 'dropped', status.incoming?.held[name] && 'refuses jobs'];
  const urgent = stream.priorities?.high?.waiting;
  const besides = [
    urgent && `${grouped(urgent)} high`,
    retrying && `+${grouped(retrying)} retrying`,
    held && `+${grouped(held)} held`,
  ];
  const jobsIn = (state: string): string => linkTo('jobs', { stream: name, state });
  return (
    <section class={firing.size > 0 ? 'card stream alarmed' : 'card stream'} aria-label={name}>
      <div class="title">
        <h2>{name}</h2>
        {tags.map((tag) => tag && <span class="tag">{tag}</span>)}
        <span class="rate">{routedAMinute !== undefined && `${grouped(routedAMinute)} / min`}</span>
      </div>
      <small class="routes">← {some(stream.routes, stream.routeCount) || 'no route'}</small>
      <div class="figures">
        <Figure
          label="waiting"
          value={figureText(waiting)}
          isBad={firing.has('depth')}
          note={besides.filter(Boolean).join(', ')}
          href={jobsIn('waiting')}
        />
        <Figure
          label="oldest"
          value={oldestSeconds === undefined ? '?' : oldestSeconds > 0 ? duration(oldestSeconds) : '–'}
          isBad={firing.has('oldest')}
          note={`limit ${duration(stream.thresholds.oldestSeconds)}`}
        />
        <Figure
          label="running"
          value={figureText(running)}
          note={slots ? `of ${count(slots, 'slot')}` : ''}
          href={jobsIn('running')}
        />
        <Figure
          label={workers === 1 ? 'worker' : 'workers'}
          value={figureText(workers)}
          isBad={firing.has('no-workers')}
          href={linkTo('workers', { stream: name })}
        />
      </div>
      <DepthChart depths={stream.depths ?? []} stepSeconds={status.depthStepSeconds ?? 5} />
      <div class="bar">
        <small class="hosts">
          {workers === 0 ? (
            <>
              Start a worker: <code>{workCommand(name, stream.requires, status.namespace)}</code>
            </>
          ) : (
            some(hosts.slice(0, HOSTS_NAMED), stream.hostCount ?? 0)
          )}
        </small>
        <ChangeButton label={stream.paused ? 'Resume' : 'Pause'} change={() => pausing(stream)} />
        <ChangeButton label="Reroute" change={() => rerouting(name)} />
      </div>
    </section>
  );
}
