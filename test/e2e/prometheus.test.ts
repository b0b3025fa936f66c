import { once } from 'node:events';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join, resolve } from 'node:path';
import { json } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { parse, parseAllDocuments, stringify } from 'yaml';
import { scratchDirectory } from '../support/fixture.ts';
import { CLI, freePort, Process, run, until } from '../support/process.ts';
import { alertmanagerCommand, tool } from '../support/tools.ts';

const [prometheus, promtool] = ['prometheus', 'promtool'].map(tool);
const alertmanager = alertmanagerCommand();
const ALERTS = resolve('deploy/generated/alerts/alerts.yaml');
const DASHBOARDS = 'deploy/generated/dashboards';

test.skipIf(!promtool)('promtool accepts the rules and their tests', async () => {
  expect(await run(promtool, ['test', 'rules', 'test/e2e/alerts.promtool.yaml'])).toMatchObject({
    code: 0,
    stderr: '',
  });
});

test('every alert has its runbook entry', () => {
  const runbook = readFileSync('docs/runbook.md', 'utf8');
  for (const { annotations } of parse(readFileSync(ALERTS, 'utf8')).groups[0].rules)
    expect(runbook).toContain(`## ${annotations.runbook.split('#')[1]}\n`);
});

function start(...[program, ...args]: string[]) {
  const process = new Process(program, args);
  onTestFinished(async () => {
    await process.stop('SIGTERM');
  });
  return process;
}

test.skipIf(!prometheus || !alertmanager)(
  'in the demo, the forty frames reach a webhook, and every panel has data',
  { timeout: 150_000 },
  async () => {
    const folder = scratchDirectory();
    const notified: any[] = [];
    const webhook = createServer(
      (request, response) => void json(request).then((body: any) => (notified.push(...body.alerts), response.end())),
    );
    await once(webhook.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void webhook.close());
    const [routerAt, prometheusAt, alertmanagerAt] = [await freePort(), await freePort(), await freePort()].map(
      (port) => `127.0.0.1:${port}`,
    );
    const config = (name: string, content: object) => (
      writeFileSync(join(folder, name), stringify(content)),
      `--config.file=${join(folder, name)}`
    );

    const shipped = parse(readFileSync('deploy/compose/alertmanager.yaml', 'utf8'));
    shipped.receivers[0].webhook_configs = [{ url: `http://127.0.0.1:${(webhook.address() as any).port}` }];
    start(
      ...alertmanager!,
      config('alertmanager.yaml', shipped),
      `--storage.path=${folder}/am`,
      `--web.listen-address=${alertmanagerAt}`,
      '--cluster.listen-address=',
    );
    const scraping = {
      global: { scrape_interval: '1s' },
      rule_files: [ALERTS],
      alerting: { alertmanagers: [{ static_configs: [{ targets: [alertmanagerAt] }] }] },
      scrape_configs: [{ job_name: 'render-router', static_configs: [{ targets: [routerAt] }] }],
    };
    start(
      prometheus,
      config('prometheus.yaml', scraping),
      `--storage.tsdb.path=${folder}/tsdb`,
      `--web.listen-address=${prometheusAt}`,
    );
    const demo = start(process.execPath, CLI, 'demo', '--http', routerAt);

    const alert = await until(
      'the webhook',
      () => notified.find(({ labels }) => labels.alarm === 'no-workers'),
      90_000,
    );
    expect(alert).toMatchObject({
      labels: { stream: 'render-gpu-xl', severity: 'critical' },
      annotations: { summary: 'render-gpu-xl has jobs waiting and no worker.' },
    });
    expect(await demo.exited).toBe(0);
    expect(demo.stdout).toMatch(
      /cover overtook[^]*replayed to render-print[^]*Alarm no-workers: [^]*no-workers of render-gpu-xl has cleared[^]*All forty are done/,
    );

    const end = Date.now() / 1000;
    const panels = readdirSync(DASHBOARDS).flatMap(
      (file) => JSON.parse(readFileSync(join(DASHBOARDS, file), 'utf8')).panels,
    );
    expect(panels.length).toBeGreaterThan(40);
    const scalers = parseAllDocuments(readFileSync('deploy/generated/keda/keda.yaml', 'utf8')).map(
      (object) => object.toJS().spec.triggers[0].metadata.query,
    );
    for (const expr of [...panels.flatMap(({ targets }) => targets.map((target) => target.expr)), ...scalers]) {
      const query = expr.replaceAll('$job', 'render-router').replaceAll('$__rate_interval', '15s');
      const range = new URLSearchParams({ query, start: String(end - 90), end: String(end), step: '1' });
      const { data } = await (await fetch(`http://${prometheusAt}/api/v1/query_range?${range}`)).json();
      expect(
        data.result.some(({ values }) => values.some(([, value]) => value !== 'NaN')),
        query,
      ).toBe(true);
    }
  },
);
