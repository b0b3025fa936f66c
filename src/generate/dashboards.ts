import { hash } from 'node:crypto';
import * as dashboard from '@grafana/grafana-foundation-sdk/dashboard';
import { FARM_GAUGES as GAUGES, METRICS } from '../observe/metric-catalog.ts';
import type { Farm, StreamSettings } from '../rules/farm.ts';
import { chartPanel, DATASOURCE, figurePanel, type Panel } from './panels.ts';

type Metric = { name: string };

/** PromQL over one farm, and optionally one stream of it. */
function queries(stream?: string) {
  const scope = `job=~"$job"${stream === undefined ? '' : `, stream="${stream}"`}`;
  // For a moment after a takeover, two routers can have samples of the same figure.
  const gauge = ({ name }: Metric): string => `max without (instance, pod) (${name}{${scope}})`;
  const rate = ({ name }: Metric, by: string, suffix = ''): string =>
    `sum by (${by}) (rate(${name}${suffix}{${scope}}[$__rate_interval]))`;
  return {
    gauge,
    rate,
    sum: (metric: Metric, by = ''): string => `sum by (${by}) (${gauge(metric)})`,
    max: (metric: Metric, by = ''): string => `max by (${by}) (${gauge(metric)})`,
    quantile: (share: number, metric: Metric, by = ''): string =>
      `histogram_quantile(${share}, ${rate(metric, by ? `le, ${by}` : 'le', '_bucket')})`,
    count: ({ name }: Metric): string => `count(${name}{${scope}})`,
  };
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
        .query(`label_values(${METRICS.lead.name}, job)`)
        .refresh(dashboard.VariableRefresh.OnTimeRangeChanged),
    );
  const panels = [...figures.map(figurePanel), ...charts.map(chartPanel)];
  for (const [index, panel] of panels.entries()) builder.withPanel(panel.id(index + 1));
  return `${JSON.stringify(builder.build(), null, 2)}\n`;
}

function overview(farm: Farm): string {
  const { sum, max, rate, quantile, count } = queries();
  const figures: Panel[] = [
    { title: 'Alarms', unit: 'short', limit: 1, queries: { alarms: sum(GAUGES.alarm) } },
    { title: 'Waiting', unit: 'short', queries: { waiting: sum(GAUGES.waiting) } },
    { title: 'Running', unit: 'short', queries: { running: sum(GAUGES.running) } },
    { title: 'Not yet routed', unit: 'short', queries: { incoming: sum(GAUGES.incomingWaiting) } },
    { title: 'Dead letters', unit: 'short', limit: 1, queries: { dead: sum(GAUGES.deadLetters) } },
    { title: 'Routers', unit: 'short', queries: { routers: count(METRICS.lead) } },
  ];
  return build(farm, '', `${farm.namespace} farm`, figures, [
    { title: 'Waiting jobs', unit: 'short', queries: { '{{stream}}': sum(GAUGES.waiting, 'stream') } },
    { title: 'Oldest waiting job', unit: 's', queries: { '{{stream}}': max(GAUGES.oldest, 'stream') } },
    { title: 'Workers', unit: 'short', queries: { '{{stream}}': sum(GAUGES.workers, 'stream') } },
    { title: 'Jobs routed', unit: 'ops', queries: { '{{stream}}': rate(METRICS.routed, 'stream') } },
    { title: 'Alarms', unit: 'short', queries: { '{{alarm}}': sum(GAUGES.alarm, 'alarm') } },
    { title: 'Dead letters by reason', unit: 'short', queries: { '{{reason}}': sum(GAUGES.deadLetters, 'reason') } },
    {
      title: 'Routing delay',
      unit: 's',
      queries: { p50: quantile(0.5, METRICS.routingDelay), p99: quantile(0.99, METRICS.routingDelay) },
    },
    {
      title: 'Broker storage',
      unit: 'percentunit',
      limit: 0.85,
      queries: { used: `${max(GAUGES.storageUsed)} / ${max(GAUGES.storageLimit)}` },
    },
  ]);
}

function ofStream(farm: Farm, stream: string, { alarms, timeoutMs }: StreamSettings): string {
  const { sum, max, rate, quantile } = queries(stream);
  const [depth, oldest] = [alarms.depth, alarms.oldestMs / 1000];
  const queued = `${sum(GAUGES.waiting)} + ${sum(GAUGES.retrying)}`;
  const figures: Panel[] = [
    { title: 'Alarms', unit: 'short', limit: 1, queries: { alarms: sum(GAUGES.alarm) } },
    { title: 'Waiting and retrying', unit: 'short', limit: depth, queries: { queued } },
    { title: 'Oldest', unit: 's', limit: oldest, queries: { oldest: max(GAUGES.oldest) } },
    { title: 'Running', unit: 'short', queries: { running: sum(GAUGES.running) } },
    { title: 'Workers', unit: 'short', queries: { workers: sum(GAUGES.workers) } },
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
      title: 'Jobs in and out',
      unit: 'ops',
      queries: { 'in by {{route}}': rate(METRICS.routed, 'route'), '{{outcome}}': rate(METRICS.outcomes, 'outcome') },
    },
    {
      title: 'Time waited, p95',
      unit: 's',
      limit: oldest,
      queries: { '{{priority}}': quantile(0.95, METRICS.waited, 'priority') },
    },
    {
      title: 'Time run',
      unit: 's',
      limit: timeoutMs / 1000,
      queries: { p50: quantile(0.5, METRICS.ran), p95: quantile(0.95, METRICS.ran) },
    },
  ]);
}

export function dashboardFiles(farm: Farm): Record<string, string> {
  const streams = Object.entries(farm.streams).map(
    ([stream, settings]) => [`stream-${stream}.json`, ofStream(farm, stream, settings)] as const,
  );
  return { 'overview.json': overview(farm), ...Object.fromEntries(streams) };
}
