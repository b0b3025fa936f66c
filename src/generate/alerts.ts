import { FARM_GAUGES, METRICS } from '../observe/metric-catalog.ts';
import { ALARM_NAMES, ALARMS } from '../observe/alarm-catalog.ts';
import type { Farm } from '../rules/farm.ts';
import { queriesOf } from './queries.ts';
import { yamlFile } from './yaml-file.ts';

const STREAM = '{{ $labels.stream }}';

function alertName(alarm: string): string {
  return `RenderRouter${alarm.replace(/(?:^|-)(\w)/g, (_, letter: string) => letter.toUpperCase())}`;
}

/** The router evaluates every alarm and these rules only pass them on, so they name no stream and no threshold. */
export function alertGroups({ namespace: farm }: Farm, runbook: string): object[] {
  const relayed = ALARM_NAMES.map((alarm) => ({
    alert: alertName(alarm),
    expr: `${queriesOf(farm, `alarm="${alarm}"`).max(FARM_GAUGES.alarm, 'job, farm, stream, alarm')} == 1`,
    // A new lead router needs a moment to see the same.
    keep_firing_for: '20s',
    labels: { severity: ALARMS[alarm].severity },
    annotations: {
      summary: ALARMS[alarm].summary(STREAM),
      description: ALARMS[alarm].action(STREAM),
      runbook_url: `${runbook}#${alarm}`,
    },
  }));
  const down = (alert: string, expr: string, summary: string): object => ({
    alert,
    expr,
    for: '1m',
    labels: { severity: 'critical' },
    annotations: {
      summary,
      description: 'No job is routed and no other alarm can fire. Check the routers and their logs.',
      runbook_url: `${runbook}#no-router`,
    },
  });
  const { series, max } = queriesOf(farm);
  const rules = [
    ...relayed,
    down('RenderRouterAbsent', `absent(${series(METRICS.lead)})`, `Prometheus scrapes no router of the farm ${farm}.`),
    down(
      'RenderRouterNoLead',
      `${max(METRICS.lead, 'job, farm')} == 0`,
      `No scraped router of the farm ${farm} leads.`,
    ),
  ];
  return [{ name: `render-router-${farm}`, interval: '1s', rules }];
}

export function alertFiles(farm: Farm, runbook: string): Record<string, string> {
  return { 'alerts.yaml': yamlFile('alerts', [{ groups: alertGroups(farm, runbook) }]) };
}
