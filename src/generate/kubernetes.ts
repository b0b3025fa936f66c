import type { Farm } from '../rules/farm.ts';
import { alertGroups } from './alerts.ts';
import { dashboardFiles } from './dashboards.ts';
import { objectName, poolDeployment } from './pools.ts';
import { yamlFile } from './yaml-file.ts';

export function kubernetesFiles(farm: Farm, runbook: string): Record<string, string> {
  const rule = {
    apiVersion: 'monitoring.coreos.com/v1',
    kind: 'PrometheusRule',
    metadata: { name: objectName(farm.namespace, 'router') },
    spec: { groups: alertGroups(farm, runbook) },
  };
  // Grafana's sidecar puts every ConfigMap's files in one folder, so each name has the farm's in it.
  const dashboards = Object.entries(dashboardFiles(farm)).map(([file, json]) => ({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: {
      name: objectName(`${farm.namespace}-${file.replace('.json', '')}`, 'dashboard'),
      labels: { grafana_dashboard: '1' },
    },
    data: { [`${farm.namespace}-${file}`]: JSON.stringify(JSON.parse(json)) },
  }));
  const pools = Object.entries(farm.streams).map(([stream, settings]) => poolDeployment(farm, stream, settings));
  return {
    'pools.yaml': yamlFile('kubernetes', pools),
    'prometheus-rule.yaml': yamlFile('kubernetes', [rule]),
    'dashboards.yaml': yamlFile('kubernetes', dashboards),
  };
}
