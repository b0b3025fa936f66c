import { workCommand } from '../text/work-command.ts';
import type { AlarmName, StreamStatus } from './status.ts';

export interface AlarmKind {
  severity: 'critical' | 'warning';
  /** Whether each stream has its own. */
  perStream: boolean;
  summary: (stream: string) => string;
  action: (stream: string) => string;
}

/** Most urgent first. Each has an entry in docs/runbook.md. */
export const ALARMS: Record<AlarmName, AlarmKind> = {
  'intake-failed': {
    severity: 'critical',
    perStream: false,
    summary: () => 'The broker does not store submitted jobs.',
    action: () =>
      'Free its disk and restart it. If the incoming stream stays without a leader, run "render-router repair".',
  },
  'routing-stalled': {
    severity: 'critical',
    perStream: false,
    summary: () => 'Accepted jobs are not reaching their streams.',
    action: () => 'Check that a router runs, and read its log. The jobs are safe in the incoming stream.',
  },
  'lost-jobs': {
    severity: 'critical',
    perStream: false,
    summary: () => 'Jobs have left their streams with no sign that a worker finished them.',
    action: () => 'Find them with "render-router jobs --state lost" and check their output. Then retry or cancel each.',
  },
  'no-workers': {
    severity: 'critical',
    perStream: true,
    summary: (stream) => `${stream} has jobs waiting and no worker.`,
    action: (stream) => `Start a worker with "render-router work ${stream} …", or edit the routes and reroute.`,
  },
  storage: {
    severity: 'critical',
    perStream: false,
    summary: () => 'Broker storage is nearly full. When it is, new jobs are refused.',
    action: () => 'Raise the limit, add workers, cancel jobs or purge dead letters.',
  },
  'sick-worker': {
    severity: 'warning',
    perStream: true,
    summary: (stream) => `A host of ${stream} fails one job after another, while others finish theirs.`,
    action: () => "Read that worker's log, and mend the machine. It is tried again now and then.",
  },
  oldest: {
    severity: 'warning',
    perStream: true,
    summary: (stream) => `A job has waited too long in ${stream}.`,
    action: (stream) => `Add workers to ${stream}, or resume it if it is paused.`,
  },
  depth: {
    severity: 'warning',
    perStream: true,
    summary: (stream) => `Too many jobs are waiting in ${stream}.`,
    action: (stream) => `Resume ${stream} if it is paused. Otherwise add workers, or cancel what is not needed.`,
  },
  'dead-letters': {
    severity: 'warning',
    perStream: false,
    summary: () => 'There are jobs in the dead-letter stream.',
    action: () => 'Run "render-router dlq list", then replay or purge them.',
  },
  'reload-failed': {
    severity: 'warning',
    perStream: false,
    summary: () => 'A router refuses its routes file, and the last good rules are in force.',
    action: () => 'Run "render-router check" on the file, and mend it.',
  },
  drift: {
    severity: 'warning',
    perStream: false,
    summary: () => 'A stream or consumer lost settings that the guarantees need.',
    action: () => 'Find out who changed it, and whether jobs were deleted meanwhile.',
  },
};

export const ALARM_NAMES = Object.keys(ALARMS) as AlarmName[];

/** The action that fits a stream as it is now. */
export function actionFor(alarm: AlarmName, stream: StreamStatus | undefined, namespace: string): string {
  if (!stream || alarm === 'sick-worker') return ALARMS[alarm].action('');
  const { name, paused, workers, waiting = 0, retrying = 0, requires } = stream;
  if (paused) return `Run "render-router resume ${name}", or cancel what is not needed.`;
  if (workers === 0)
    return `Start a worker with "${workCommand(name, requires, namespace)}", or edit the routes and reroute.`;
  if (retrying > waiting)
    return `Its jobs fail and wait for their retries. "render-router jobs --stream ${name} --state retrying" lists them, and "logs" says why.`;
  return `Add workers to ${name}, or cancel what is not needed.`;
}
