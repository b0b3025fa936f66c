import { stringify } from 'yaml';
import { Names } from '../job/names.ts';
import { FARM_GAUGES } from '../observe/metric-catalog.ts';
import type { Farm } from '../rules/farm.ts';

/** Running and retrying jobs count too: otherwise a pool is scaled away under its last long render. */
function demandOf(stream: string): string {
  const { waiting, running, retrying } = FARM_GAUGES;
  return [waiting, running, retrying]
    .map(({ name }) => `sum(max without (instance, pod) (${name}{stream="${stream}"}))`)
    .join(' + ');
}

export function kedaFiles(farm: Farm): Record<string, string> {
  const names = new Names(farm.namespace);
  const objects = Object.keys(farm.streams).map((stream) => {
    const name = `${names.tierStream(stream).toLowerCase().replaceAll('_', '-')}-worker`;
    const metadata = {
      serverAddress: 'http://prometheus-operated:9090',
      query: demandOf(stream),
      threshold: '1',
      // With no figure, the pool keeps its size.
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
  const head =
    '# Written by `render-router generate keda`. Set serverAddress, maxReplicaCount, and threshold: the slots of one pod.\n';
  return { 'keda.yaml': head + objects.map((object) => stringify(object, { lineWidth: 0 })).join('---\n') };
}
