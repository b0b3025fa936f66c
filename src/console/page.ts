import { count, duration, grouped, listOf, size } from '../text/text.ts';
import type { Alarm, FarmStatus, StreamStatus } from '../observe/status.ts';
import { depthChart } from './chart.ts';
import { type Child, element } from './dom.ts';

const REFRESH_MS = 2000;

const number = (value: number | undefined): string => (value === undefined ? '?' : grouped(value));
const age = (seconds: number | undefined): string =>
  seconds === undefined ? '?' : seconds > 0 ? duration(seconds) : '–';

function figure(label: string, value: string, isBad = false, note = ''): HTMLElement {
  return element(
    'div',
    isBad ? 'figure bad' : 'figure',
    element('b', '', value),
    element('span', '', label),
    element('small', '', note),
  );
}

function header({ namespace, revision, alarms, time }: FarmStatus): HTMLElement {
  const verdict =
    alarms.length > 0
      ? element('span', 'verdict bad', count(alarms.length, 'alarm'))
      : element('span', 'verdict', 'All clear');
  const about = `revision ${revision} · ${new Date(time).toLocaleTimeString()}`;
  return element('header', '', element('h1', '', `${namespace} farm`), verdict, element('span', 'about', about));
}

function alarmRow({ alarm, message, action, since }: Alarm, now: string): HTMLElement {
  const lasted = duration(Math.round((Date.parse(now) - Date.parse(since)) / 1000));
  return element(
    'li',
    '',
    element('b', '', alarm),
    element('div', '', element('p', '', message), element('small', '', action)),
    element('time', '', lasted),
  );
}

function source({ incoming, routers, storage, alarms }: FarmStatus): HTMLElement {
  const isStalled = alarms.some(({ alarm }) => alarm === 'routing-stalled');
  const replicas = routers.map(({ host, lead, inForce }) =>
    element(
      'li',
      inForce ? '' : 'bad',
      element('span', '', host),
      element('small', '', `${lead ? 'lead' : 'standby'}${inForce ? '' : ', file differs'}`),
    ),
  );
  return element(
    'section',
    isStalled ? 'card source alarmed' : 'card source',
    element('h2', '', 'Incoming'),
    figure('not yet routed', number(incoming?.waiting), isStalled),
    element('h3', '', count(routers.length, 'router')),
    element('ul', '', ...replicas),
    storage && element('h3', '', 'storage'),
    storage && element('small', '', `${size(storage.usedBytes)} of ${size(storage.limitBytes)}`),
  );
}

function branch(labels: string[], note: string, isFlowing: boolean, card: HTMLElement): HTMLElement {
  const routes = element('div', 'routes', ...labels.map((label) => element('span', '', label)));
  return element(
    'div',
    'branch',
    element('div', isFlowing ? 'link flowing' : 'link', routes, element('small', '', note)),
    card,
  );
}

function streamBranch(stream: StreamStatus, { alarms, incoming, depthStepSeconds = 5 }: FarmStatus): HTMLElement {
  const firing = new Set(alarms.filter((alarm) => alarm.stream === stream.name).map(({ alarm }) => alarm));
  const tags = [stream.paused && 'paused', stream.dropped && 'dropped', incoming?.held[stream.name] && 'refuses jobs'];
  const { waiting, running, retrying, workers, slots, hosts = [], priorities, routedLastMinute } = stream;
  const urgent = priorities?.high?.waiting;
  const card = element(
    'section',
    firing.size > 0 ? 'card stream alarmed' : 'card stream',
    element(
      'h2',
      '',
      stream.name,
      ...tags.map((tag): Child => tag && element('span', 'tag', tag)),
      element('small', '', listOf(hosts, 4)),
    ),
    element(
      'div',
      'figures',
      figure(
        'waiting',
        number(waiting),
        firing.has('depth'),
        [urgent && `${urgent} high`, retrying && `+${retrying} retrying`].filter(Boolean).join(', '),
      ),
      figure(
        'oldest',
        age(stream.oldestSeconds),
        firing.has('oldest'),
        `limit ${duration(stream.thresholds.oldestSeconds)}`,
      ),
      figure('running', number(running), false, slots ? `of ${count(slots, 'slot')}` : ''),
      figure(workers === 1 ? 'worker' : 'workers', number(workers), firing.has('no-workers')),
    ),
    depthChart(stream.depths ?? [], depthStepSeconds),
  );
  const labels = stream.routes.length > 3 ? [...stream.routes.slice(0, 2), '…'] : stream.routes;
  return branch(
    labels,
    routedLastMinute === undefined ? '' : `${number(routedLastMinute)} / min`,
    !!routedLastMinute,
    card,
  );
}

function deadBranch({ deadLetters }: FarmStatus): HTMLElement {
  const reasons = Object.entries(deadLetters?.byReason ?? {}).filter(([, jobs]) => jobs > 0);
  const figures = reasons.toSorted((a, b) => b[1] - a[1]).map(([reason, jobs]) => figure(reason, number(jobs), true));
  const card = element(
    'section',
    reasons.length > 0 ? 'card dead alarmed' : 'card dead',
    element('h2', '', 'Dead letters'),
    reasons.length > 0
      ? element('div', 'reasons', ...figures)
      : element('small', '', deadLetters ? 'None.' : 'Cannot be read.'),
  );
  return branch(['refused or failed'], '', false, card);
}

function show(status: FarmStatus): void {
  const { alarms, streams, time, namespace } = status;
  document.title = `${alarms.length > 0 ? `(${alarms.length}) ` : ''}${namespace} farm`;
  const branches = element(
    'div',
    'branches',
    ...streams.map((stream) => streamBranch(stream, status)),
    deadBranch(status),
  );
  const list = element('ul', 'alarms', ...alarms.map((alarm) => alarmRow(alarm, time)));
  document
    .querySelector('#farm')
    ?.replaceChildren(header(status), list, element('div', 'flow', source(status), branches));
}

async function refresh(): Promise<void> {
  const response = await fetch('api/status', { signal: AbortSignal.timeout(8000) }).catch(() => undefined);
  const status = response?.ok ? ((await response.json().catch(() => undefined)) as FarmStatus | undefined) : undefined;
  const notice = document.querySelector<HTMLElement>('#offline');
  if (notice && (status || notice.hidden)) {
    notice.textContent = `No figures from the router since ${new Date().toLocaleTimeString()}. Anything below is out of date.`;
    notice.hidden = status !== undefined;
  }
  setTimeout(() => void refresh(), REFRESH_MS);
  if (status) show(status);
}

void refresh();
