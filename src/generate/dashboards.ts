import { hash } from 'node:crypto';
import * as dashboard from '@grafana/grafana-foundation-sdk/dashboard';
import { FARM_GAUGES as GAUGES, METRICS } from '../observe/metric-catalog.ts';
import type { Farm, StreamSettings } from '../rules/farm.ts';
import { chartPanel, DATASOURCE, figurePanel, type Panel } from './panels.ts';
import { queriesOf } from './queries.ts';

const queries = ({ namespace }: Farm, ...matchers: string[]) => queriesOf(namespace, 'job=~"$job"', ...matchers);

const LEAST_WINDOW_MINUTES = 15;

/** A rate over less time than its jobs take is mostly gaps and spikes. */
function windowFor(streams: StreamSettings[]): string {
  return `${Math.max(LEAST_WINDOW_MINUTES, ...streams.map(({ timeoutMs }) => Math.ceil(timeoutMs / 60_000)))}m`;
}

function build({ namespace }: Farm, key: string, title: string, figures: Panel[], charts: Panel[]): string {
  const tag = `render-router:${namespace}`;
  const builder = new dashboard.DashboardBuilder(title)
    .uid(`render-router-${hash('sha256', `${namespace} ${key}`).slice(0, 16)}`)
    .tags(['render-router', tag])
    .refresh('10s')
    .time({ from: 'now-3h', to: 'now' })
    .tooltip(dashboard.DashboardCursorSync.Crosshair)
    .link(
      new dashboard.DashboardLinkBuilder('Farm')
        .type(dashboard.DashboardLinkType.Dashboards)
        .tags([tag])
        .asDropdown(true)
        .keepTime(true)
        .includeVars(true),
    )
    .withVariable(new dashboard.DatasourceVariableBuilder('datasource').label('Data source').type('prometheus'))
    .withVariable(
      new dashboard.QueryVariableBuilder('job')
        .label('Scrape job')
        .datasource(DATASOURCE)
        .query(`label_values(${queriesOf(namespace).series(METRICS.lead)}, job)`)
        .includeAll(true)
        .allValue('.*')
        .refresh(dashboard.VariableRefresh.OnTimeRangeChanged),
    );
  const panels = [...figures.map(figurePanel), ...charts.map(chartPanel)];
  for (const [index, panel] of panels.entries()) builder.withPanel(panel.id(index + 1));
  const built = builder.build();
  // The builder's default hides the link in a menu.
  for (const link of built.links ?? []) delete link.placement;
  // It also gives every variable an interval's settings, which Grafana's schema does not have.
  for (const variable of built.templating?.list ?? [])
    for (const key of ['auto', 'auto_min', 'auto_count'] as const) delete variable[key];
  return `${JSON.stringify(built, null, 2)}\n`;
}

function overview(farm: Farm): string {
  const { sum, max, anHour, quantile, series } = queries(farm);
  const window = windowFor([]);
  const figures: Panel[] = [
    { title: 'Alarms', unit: 'short', limit: 1, queries: { alarms: sum(GAUGES.alarm) } },
    { title: 'Waiting', unit: 'short', queries: { waiting: sum(GAUGES.waiting) } },
    { title: 'Running', unit: 'short', queries: { running: sum(GAUGES.running) } },
    { title: 'Not yet routed', unit: 'short', queries: { incoming: sum(GAUGES.incomingWaiting) } },
    { title: 'Dead letters', unit: 'short', limit: 1, queries: { dead: sum(GAUGES.deadLetters) } },
    { title: 'Held', unit: 'short', queries: { held: sum(GAUGES.held) } },
    { title: 'Lost', unit: 'short', limit: 1, queries: { lost: sum(GAUGES.lost) } },
    { title: 'Routers', unit: 'short', least: 1, queries: { routers: `count(${series(METRICS.lead)})` } },
  ];
  return build(farm, '', `${farm.namespace} farm`, figures, [
    { title: 'Waiting jobs', unit: 'short', queries: { '{{stream}}': sum(GAUGES.waiting, 'stream') } },
    { title: 'Oldest waiting job', unit: 's', queries: { '{{stream}}': max(GAUGES.oldest, 'stream') } },
    { title: 'Workers', unit: 'short', queries: { '{{stream}}': sum(GAUGES.workers, 'stream') } },
    {
      title: `Jobs routed an hour, over ${window}`,
      unit: 'short',
      queries: { '{{stream}}': anHour(METRICS.routed, window, 'stream') },
    },
    { title: 'Alarms', unit: 'short', queries: { '{{alarm}}': sum(GAUGES.alarm, 'alarm') } },
    { title: 'Dead letters by reason', unit: 'short', queries: { '{{reason}}': sum(GAUGES.deadLetters, 'reason') } },
    {
      title: 'Routing delay',
      unit: 's',
      queries: { p50: quantile(0.5, METRICS.routingDelay, window), p99: quantile(0.99, METRICS.routingDelay, window) },
    },
    {
      title: 'Broker storage',
      unit: 'percentunit',
      limit: 0.85,
      queries: { used: `${max(GAUGES.storageUsed)} / ${max(GAUGES.storageLimit)}` },
    },
  ]);
}

function ofStream(farm: Farm, stream: string, settings: StreamSettings): string {
  const [{ alarms, timeoutMs }, window] = [settings, windowFor([settings])];
  const { sum, max, anHour, quantile } = queries(farm, `stream="${stream}"`);
  const [depth, oldest] = [alarms.depth, alarms.oldestMs / 1000];
  const queued = `${sum(GAUGES.waiting)} + ${sum(GAUGES.retrying)}`;
  const figures: Panel[] = [
    { title: 'Alarms', unit: 'short', limit: 1, queries: { alarms: sum(GAUGES.alarm) } },
    { title: 'Waiting and retrying', unit: 'short', limit: depth, queries: { queued } },
    { title: 'Oldest', unit: 's', limit: oldest, queries: { oldest: max(GAUGES.oldest) } },
    { title: 'Running', unit: 'short', queries: { running: sum(GAUGES.running) } },
    { title: 'Held', unit: 'short', queries: { held: sum(GAUGES.held) } },
    { title: 'Slots', unit: 'short', least: 1, queries: { slots: sum(GAUGES.slots) } },
    { title: 'Workers', unit: 'short', least: 1, queries: { workers: sum(GAUGES.workers) } },
    { title: 'Paused', unit: 'short', limit: 1, queries: { paused: max(GAUGES.paused) } },
  ];
  return build(farm, stream, `${farm.namespace} farm: ${stream}`, figures, [
    {
      title: 'Waiting jobs',
      unit: 'short',
      limit: depth,
      queries: { '{{priority}}': sum(GAUGES.waiting, 'priority'), retrying: sum(GAUGES.retrying) },
    },
    {
      title: 'Oldest waiting job',
      unit: 's',
      limit: oldest,
      queries: { '{{priority}}': max(GAUGES.oldest, 'priority') },
    },
    {
      title: 'Slots in use',
      unit: 'short',
      queries: { 'running {{priority}}': sum(GAUGES.runningByPriority, 'priority'), slots: sum(GAUGES.slots) },
    },
    {
      title: `Jobs in and out an hour, over ${window}`,
      unit: 'short',
      queries: {
        'in by {{route}}': anHour(METRICS.routed, window, 'route'),
        '{{outcome}}': anHour(METRICS.outcomes, window, 'outcome'),
      },
    },
    {
      title: `Time waited, p95 over ${window}`,
      unit: 's',
      limit: oldest,
      queries: { '{{priority}}': quantile(0.95, METRICS.waited, window, 'priority') },
    },
    {
      title: `Time run, over ${window}`,
      unit: 's',
      limit: timeoutMs / 1000,
      queries: { p50: quantile(0.5, METRICS.ran, window), p95: quantile(0.95, METRICS.ran, window) },
    },
  ]);
}

export function dashboardFiles(farm: Farm): Record<string, string> {
  const streams = Object.entries(farm.streams).map(
    ([stream, settings]) => [`stream-${stream}.json`, ofStream(farm, stream, settings)] as const,
  );
  return { 'overview.json': overview(farm), ...Object.fromEntries(streams) };
}
