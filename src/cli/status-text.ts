import { count, duration, grouped, printable, size } from '../text/text.ts';
import type { FarmStatus, StreamStatus } from '../observe/status.ts';
import { table } from '../text/table.ts';

const FIGURES = ['WAITING', 'HIGH', 'RUNNING', 'RETRYING', 'HELD', 'OLDEST', 'WORKERS', 'SLOTS'];

const figure = (value: number | undefined): string => (value === undefined ? '?' : grouped(value));

function row(stream: StreamStatus): string[] {
  const { name, waiting, priorities, running, retrying, oldestSeconds, workers, slots } = stream;
  const oldest = oldestSeconds === undefined ? '?' : oldestSeconds > 0 ? duration(oldestSeconds) : '-';
  const notes = [stream.paused && 'paused', stream.dropped && 'dropped from the routes'].filter(Boolean).join(', ');
  return [
    name,
    ...[waiting, priorities?.high?.waiting, running, retrying, stream.held].map(figure),
    oldest,
    figure(workers),
    figure(slots),
    notes,
  ];
}

export function statusText({ alarms, streams, incoming, deadLetters, routers, revision, storage }: FarmStatus): string {
  const replicas = routers.map(
    ({ host, lead, inForce }) =>
      `${printable(host)} (${lead ? 'lead' : 'standby'}${inForce ? '' : ', its file differs'})`,
  );
  return [
    ...alarms.flatMap(({ alarm, message, action }) => [`ALARM ${alarm}: ${printable(message)}`, `      ${action}`]),
    ...(alarms.length > 0 ? [] : ['No alarms.']),
    '',
    table(['STREAM', ...FIGURES, ''], streams.map(row), FIGURES),
    '',
    `Not yet routed: ${figure(incoming?.waiting)}. Dead letters: ${figure(deadLetters?.total)}.` +
      (storage ? ` Storage: ${size(storage.usedBytes)} of ${size(storage.limitBytes)}.` : ''),
    ...Object.entries(incoming?.held ?? {}).map(([stream, why]) => `Jobs for ${stream} are held back: ${why}.`),
    `Rules: revision ${revision}. ${count(routers.length, 'router')}${routers.length > 0 ? `: ${replicas.join(', ')}` : ''}.`,
  ].join('\n');
}
