import { hash } from 'node:crypto';
import { Names } from '../job/names.ts';
import type { Farm, StreamSettings } from '../rules/farm.ts';
import { passwordVariableOf, userNameOf } from './permissions.ts';

const AFTER_TIMEOUT_SECONDS = 120;
const LONGEST_NAME = 63;

/** Kubernetes has neither capitals nor underscores in its names, and few characters. */
export function objectName(name: string, kind: string): string {
  const plain = `${name.toLowerCase().replaceAll('_', '-')}-${kind}`;
  return plain.length <= LONGEST_NAME
    ? plain
    : `${plain.slice(0, LONGEST_NAME - 9)}-${hash('sha256', plain).slice(0, 8)}`;
}

export const poolName = ({ namespace }: Farm, stream: string): string =>
  objectName(new Names(namespace).tierStream(stream), 'worker');

function container({ namespace }: Farm, stream: string, { requires }: StreamSettings): object {
  const user = userNameOf(new Names(namespace), { pool: stream });
  const has = Object.entries(requires).flatMap(([name, amount]) => ['--has', `${name}=${amount}`]);
  const needsGpu = Object.keys(requires).some((name) => /vram|gpu/i.test(name));
  return {
    name: 'worker',
    image: 'render-worker',
    command: ['render-router', 'work', stream, '--namespace', namespace, '--host', '$(NODE_NAME)', ...has, '--'],
    envFrom: [{ configMapRef: { name: 'render-broker' } }],
    env: [
      { name: 'NODE_NAME', valueFrom: { fieldRef: { fieldPath: 'spec.nodeName' } } },
      { name: 'NATS_USER', value: user },
      {
        name: 'NATS_PASSWORD',
        valueFrom: { secretKeyRef: { name: 'render-passwords', key: passwordVariableOf(user) } },
      },
    ],
    ...(needsGpu && { resources: { limits: { 'nvidia.com/gpu': 1 } } }),
    securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } },
    volumeMounts: [{ name: 'ca', mountPath: '/etc/nats-ca', readOnly: true }],
  };
}

/** It names no replica count, so that KEDA can set it. */
export function poolDeployment(farm: Farm, stream: string, settings: StreamSettings): object {
  const name = poolName(farm, stream);
  const needsNodes = Object.keys(settings.requires).length > 0;
  const pod = {
    automountServiceAccountToken: false,
    // Scaling down then lets a render finish.
    terminationGracePeriodSeconds: Math.ceil(settings.timeoutMs / 1000) + AFTER_TIMEOUT_SECONDS,
    // This gives the pod an init process, which reaps what a render leaves behind.
    shareProcessNamespace: true,
    securityContext: { runAsNonRoot: true, runAsUser: 10_001, seccompProfile: { type: 'RuntimeDefault' } },
    // The worker claims what the stream requires, so it must run only where that is true.
    ...(needsNodes && {
      nodeSelector: { 'render-pool': name },
      tolerations: [{ key: 'nvidia.com/gpu', operator: 'Exists', effect: 'NoSchedule' }],
    }),
    containers: [container(farm, stream, settings)],
    volumes: [{ name: 'ca', secret: { secretName: 'nats-ca' } }],
  };
  const annotations = {
    'cluster-autoscaler.kubernetes.io/safe-to-evict': 'false',
    'karpenter.sh/do-not-disrupt': 'true',
  };
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name, labels: { 'app.kubernetes.io/component': 'worker' } },
    spec: {
      selector: { matchLabels: { app: name } },
      template: { metadata: { labels: { app: name }, annotations }, spec: pod },
    },
  };
}
