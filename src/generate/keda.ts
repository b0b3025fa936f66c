import { FARM_GAUGES } from '../observe/metric-catalog.ts';
import type { Farm } from '../rules/farm.ts';
import { poolName } from './pools.ts';
import { queriesOf } from './queries.ts';
import { yamlFile } from './yaml-file.ts';

/** Running jobs count too: otherwise a pool is scaled away under its last long render. Held jobs are in none of these. */
function demandOf({ namespace }: Farm, stream: string): string {
  const { sum, max } = queriesOf(namespace, `stream="${stream}"`);
  const { waiting, running, retrying, paused } = FARM_GAUGES;
  return `(${sum(waiting)} + ${sum(retrying)}) * (1 - ${max(paused)}) + ${sum(running)}`;
}

export function kedaFiles(farm: Farm, prometheus: string): Record<string, string> {
  const objects = Object.keys(farm.streams).map((stream) => {
    const name = poolName(farm, stream);
    // With no figure, the pool keeps its size.
    const metadata = {
      serverAddress: prometheus,
      query: demandOf(farm, stream),
      threshold: '1',
      ignoreNullValues: 'false',
    };
    return {
      apiVersion: 'keda.sh/v1alpha1',
      kind: 'ScaledObject',
      metadata: { name },
      spec: {
        scaleTargetRef: { name },
        minReplicaCount: 0,
        maxReplicaCount: 20,
        pollingInterval: 10,
        triggers: [{ type: 'prometheus', metadata }],
      },
    };
  });
  return { 'keda.yaml': yamlFile('keda', objects) };
}
