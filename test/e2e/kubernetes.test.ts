import { cpSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { makeCertificates, PASSWORDS } from '../support/access.ts';
import { scratchDirectory } from '../support/fixture.ts';
import { startApiServer } from '../support/kubernetes.ts';
import { run } from '../support/process.ts';
import { tool } from '../support/tools.ts';

const hasApiServer = ['etcd', 'kube-apiserver', 'kubectl'].every(tool);
const { RENDER_ROUTER_TEST_DATA: DATA, RENDER_ROUTER_TEST_NATS_CHART: CHART } = process.env;

type Kubectl = Awaited<ReturnType<typeof startApiServer>>;

/** The policy only warns of a Deployment. It refuses its pods. */
async function admittedPods(kubectl: Kubectl) {
  await kubectl('-n render create serviceaccount default');
  const { items } = (await kubectl('-n render get deployments,statefulsets -o json')).json;
  for (const {
    metadata,
    spec: { template, volumeClaimTemplates: claims = [] },
  } of items) {
    template.spec.volumes.push(...claims.map(({ metadata: { name } }) => ({ name, emptyDir: {} })));
    await kubectl(
      '-n render create -f -',
      JSON.stringify({
        apiVersion: 'v1',
        kind: 'Pod',
        ...template,
        metadata: { ...template.metadata, name: metadata.name },
      }),
    );
  }
  return Object.fromEntries<any>(
    (await kubectl('-n render get pods -o json')).json.items.map((pod) => [pod.metadata.name, pod]),
  );
}

test.skipIf(!hasApiServer || !DATA)(
  'a real API server takes deploy/ under the restricted policy',
  { timeout: 180_000 },
  async () => {
    const kubectl = await startApiServer();
    await kubectl(`create --warnings-as-errors=false -f ${DATA}/crds`);
    await kubectl('wait --for condition=established crd --all');
    await kubectl('apply -k deploy');

    const pods = await admittedPods(kubectl);
    await expect(kubectl('-n render run careless --image=none')).rejects.toThrow(/violates PodSecurity "restricted/);
    const scalers = (await kubectl('-n render get scaledobjects -o json')).json.items;
    expect(new Set(Object.keys(pods))).toEqual(
      new Set(['render-router', ...scalers.map(({ spec }) => spec.scaleTargetRef.name)]),
    );
    expect(scalers).toHaveLength(3);
    expect(pods['render-gpu-xl-worker']).toMatchObject({
      metadata: { annotations: { 'cluster-autoscaler.kubernetes.io/safe-to-evict': 'false' } },
      spec: {
        terminationGracePeriodSeconds: 4 * 3600 + 120,
        containers: [{ resources: { limits: { 'nvidia.com/gpu': '1' } }, args: expect.arrayContaining(['blender']) }],
      },
    });
    expect(pods['render-thumbnails-worker'].spec.volumes.map(({ name }) => name).sort()).toEqual(['ca', 'projects']);
    const count = async (what: string) => (await kubectl(`-n render get ${what} -o json`)).json.items.length;
    expect([
      await count('prometheusrules,servicemonitors -l release=kube-prometheus-stack'),
      await count('configmaps -l grafana_dashboard=1'),
    ]).toEqual([2, 4]);
  },
);

test.skipIf(!hasApiServer || !CHART)(
  "NATS's chart renders the values, and both the API server and nats-server take the result",
  { timeout: 180_000 },
  async () => {
    const { stdout: rendered, stderr } = await run(tool('helm'), [
      'template',
      'nats',
      CHART!,
      '-n',
      'render',
      '-f',
      'deploy/kubernetes/nats-values.yaml',
    ]);
    expect(stderr).toBe('');
    const kubectl = await startApiServer();
    await kubectl('apply -f deploy/kubernetes/namespace.yaml');
    await kubectl('-n render apply -f -', rendered);
    expect(Object.keys(await admittedPods(kubectl))).toEqual(['nats']);

    const etc = scratchDirectory();
    const { ca, cert, key } = makeCertificates(join(etc, 'tls'));
    const config = parseAllDocuments(rendered)
      .map((document) => document.toJS())
      .find(({ kind }) => kind === 'ConfigMap').data['nats.conf'];
    mkdirSync(join(etc, 'nats-config'));
    cpSync('deploy/generated/permissions', join(etc, 'render-users'), { recursive: true });
    const file = join(etc, 'nats-config/nats.conf');
    writeFileSync(
      file,
      config
        .replaceAll(/\/etc\/\S+tls\.crt/g, cert)
        .replaceAll(/\/etc\/\S+tls\.key/g, key)
        .replaceAll(/\/etc\/\S+ca\.crt/g, ca),
    );
    expect(readFileSync(file, 'utf8')).toContain('"sync_interval": "always"');
    expect(
      await run(process.env.NATS_SERVER_BIN!, ['-t', '-c', file], { env: { ...PASSWORDS, SERVER_NAME: 'nats-0' } }),
    ).toMatchObject({ code: 0, output: expect.stringContaining('is valid') });
  },
);
