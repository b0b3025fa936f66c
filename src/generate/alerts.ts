import { stringify } from 'yaml';
import { FARM_GAUGES, METRICS } from '../observe/metric-catalog.ts';
import { ALARM_NAMES, ALARMS } from '../observe/alarm-catalog.ts';

const STREAM = '{{ $labels.stream }}';

function alertName(alarm: string): string {
  return `RenderRouter${alarm.replace(/(?:^|-)(\w)/g, (_, letter: string) => letter.toUpperCase())}`;
}

/** The router evaluates every alarm and these rules only pass them on, so they name no stream and no threshold. */
function alertGroups(): object[] {
  const relayed = ALARM_NAMES.map((alarm) => ({
    alert: alertName(alarm),
    expr: `max by (job, stream, alarm) (${FARM_GAUGES.alarm.name}{alarm="${alarm}"}) == 1`,
    // A new lead router needs a moment to see the same.
    keep_firing_for: '20s',
    labels: { severity: ALARMS[alarm].severity },
    annotations: {
      summary: ALARMS[alarm].summary(STREAM),
      description: ALARMS[alarm].action(STREAM),
      runbook: `docs/runbook.md#${alarm}`,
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
      runbook: 'docs/runbook.md#no-router',
    },
  });
  const lead = METRICS.lead.name;
  const rules = [
    ...relayed,
    down('RenderRouterAbsent', `absent(${lead})`, 'Prometheus scrapes no router.'),
    down('RenderRouterNoLead', `max by (job) (${lead}) == 0`, 'None of the scraped routers leads.'),
  ];
  return [{ name: 'render-router', interval: '1s', rules }];
}

export function alertFiles(): Record<string, string> {
  return { 'alerts.yaml': stringify({ groups: alertGroups() }, { lineWidth: 0, aliasDuplicateObjects: false }) };
}
