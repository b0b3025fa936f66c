import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { parse, parseAllDocuments, stringify } from 'yaml';
import { SHIPPED_ROUTES, TIER_STREAMS } from '../support/farm.ts';
import { openFarm, owned, runningFarm, scratchDirectory } from '../support/fixture.ts';
import { receiver } from '../support/http.ts';
import { CLI, freePort, Process, run, until } from '../support/process.ts';
import { alertmanagerCommand, tool } from '../support/tools.ts';

const [prometheus, promtool] = ['prometheus', 'promtool'].map(tool);
const alertmanager = alertmanagerCommand();
const ALERTS = resolve('deploy/generated/alerts/alerts.yaml');
const DASHBOARDS = 'deploy/generated/dashboards';

const start = (...[program, ...args]: string[]) => owned(new Process(program, args), 'SIGTERM');
const dashboardsIn = (folder: string) =>
  readdirSync(folder).map((file) => JSON.parse(readFileSync(join(folder, file), 'utf8')));
const scalersIn = (text: string): string[] =>
  parseAllDocuments(text).map((object) => object.toJS().spec.triggers[0].metadata.query);

/** Prometheus and Alertmanager on the shipped settings, with every router under one `job`. */
async function startMonitoring(targets: string[], ruleFiles: string[]) {
  const [folder, { posts, url }] = [scratchDirectory(), await receiver()];
  const [prometheusAt, alertmanagerAt] = [await freePort(), await freePort()].map((port) => `127.0.0.1:${port}`);
  const config = (name: string, content: object) => (
    writeFileSync(join(folder, name), stringify(content)),
    `--config.file=${join(folder, name)}`
  );
  const shipped = parse(readFileSync('deploy/compose/alertmanager.yaml', 'utf8'));
  shipped.receivers[0].webhook_configs = [{ url }];
  start(
    ...alertmanager!,
    config('alertmanager.yaml', shipped),
    `--storage.path=${folder}/am`,
    `--web.listen-address=${alertmanagerAt}`,
    '--cluster.listen-address=',
  );
  const scraping = {
    global: { scrape_interval: '1s' },
    rule_files: ruleFiles,
    alerting: { alertmanagers: [{ static_configs: [{ targets: [alertmanagerAt] }] }] },
    scrape_configs: [{ job_name: 'render-router', static_configs: [{ targets }] }],
  };
  start(
    prometheus,
    config('prometheus.yaml', scraping),
    `--storage.tsdb.path=${folder}/tsdb`,
    `--web.listen-address=${prometheusAt}`,
  );
  const values = async (expr: string): Promise<number[]> => {
    const answer = await fetch(
      `http://${prometheusAt}/api/v1/query?${new URLSearchParams({ query: expr.replaceAll('$job', '.*') })}`,
    );
    return (await answer.json()).data.result
      .map(({ value }) => Number(value[1]))
      .filter((value) => !Number.isNaN(value));
  };
  return { alerts: () => posts.flatMap(({ alerts }) => alerts), values };
}

test.skipIf(!promtool)('promtool accepts the rules and their tests', async () => {
  expect(await run(promtool, ['test', 'rules', 'test/e2e/alerts.promtool.yaml'])).toMatchObject({
    code: 0,
    stderr: '',
  });
});

test("every alert links to its entry in the router's runbook", async () => {
  const { router } = await runningFarm();
  for (const { annotations } of parse(readFileSync(ALERTS, 'utf8')).groups[0].rules) {
    const { pathname, hash } = new URL(annotations.runbook_url);
    expect((await router.get(pathname)).text).toContain(`<h2 id="${hash.slice(1)}">`);
  }
});

test("the dashboards fit Grafana's published schema, show their link, and have no green zero of workers", async () => {
  const [dashboards, folder] = [dashboardsIn(DASHBOARDS), scratchDirectory()];
  // JSON has an enum's values, where the schema has its members.
  const program = `import type { Dashboard } from ${JSON.stringify(resolve('node_modules/@grafana/schema/dist/types/raw/dashboard/x/types.gen.js'))};
type Json<T> = T extends string ? \`\${T}\` : T extends number ? number : T extends object ? { [Key in keyof T]: Json<T[Key]> } : T;
export const dashboards: Json<Dashboard>[] = ${JSON.stringify(dashboards, null, 1)};`;
  writeFileSync(join(folder, 'dashboards.ts'), program);
  expect(
    (
      await run(
        resolve('node_modules/.bin/tsc'),
        ['--noEmit', '--strict', '--skipLibCheck', '--noErrorTruncation', 'dashboards.ts'],
        { cwd: folder },
      )
    ).output,
  ).toBe('');
  expect(dashboards.map(({ links }) => links[0].placement)).toEqual(Array(4).fill(undefined));
  expect(
    dashboards[1].panels.find(({ title }) => title === 'Workers').fieldConfig.defaults.thresholds.steps,
  ).toMatchObject([{ color: 'red' }, { value: 1, color: 'green' }]);
});

test.skipIf(!prometheus || !alertmanager)(
  'in the demo, the forty frames reach a webhook',
  { timeout: 150_000 },
  async () => {
    const routerAt = `127.0.0.1:${await freePort()}`;
    const { alerts } = await startMonitoring([routerAt], [ALERTS]);
    const demo = start(process.execPath, CLI, 'demo', '--http', routerAt);
    expect(
      await until('the webhook', () => alerts().find(({ labels }) => labels.alarm === 'no-workers'), 90_000),
    ).toMatchObject({
      labels: { farm: 'render', stream: 'render-gpu-xl', severity: 'critical' },
      annotations: { summary: 'render-gpu-xl has jobs waiting and no worker.' },
    });
    expect(await demo.exited).toBe(0);
    expect(demo.stdout).toMatch(
      /cover overtook[^]*replayed to render-print[^]*Alarm no-workers: [^]*no-workers of render-gpu-xl has cleared[^]*All forty are done/,
    );
  },
);

test.skipIf(!prometheus || !alertmanager)(
  "of two farms under one Prometheus, each query has its own farm's data, and a dead one alerts alone",
  { timeout: 200_000 },
  async () => {
    const farm = await openFarm();
    const sides = await Promise.all(
      ['render', 'lab'].map(async (name) => {
        const routes = [
          '--routes',
          farm.writeRoutes(`${SHIPPED_ROUTES}namespace: ${name}\n`, farm.path(`${name}.yaml`)),
        ];
        for (const what of ['alerts', 'dashboards'])
          await farm.cli(['generate', what, ...routes, '--out', farm.path(`${name}-${what}`)]);
        const scalers = scalersIn((await farm.cli(['generate', 'keda', ...routes])).stdout);
        const panels = dashboardsIn(farm.path(`${name}-dashboards`)).flatMap((dashboard) => dashboard.panels);
        const queries: string[] = [...panels.flatMap(({ targets }) => targets.map(({ expr }) => expr)), ...scalers];
        return { name, scalers, queries, router: await farm.startRouter(...routes), flags: ['--namespace', name] };
      }),
    );
    const targets = await Promise.all(sides.map(async ({ router }) => new URL(await router.http()).host));
    const { alerts, values } = await startMonitoring(
      targets,
      sides.map(({ name }) => farm.path(`${name}-alerts/alerts.yaml`)),
    );
    await until('both to be scraped', async () => (await values('render_router_lead')).length === 2);
    const series = (await sides[1].router.get('/metrics')).text.split('\n').filter((line) => /^\w/.test(line));
    expect(series.filter((line) => !line.includes('farm="lab"'))).toEqual([]);

    for (const [index, { flags, scalers }] of sides.entries()) {
      const workers = TIER_STREAMS.map((stream) =>
        farm.spawn('work', stream, '--has', 'vram_gb=80', ...flags, '--', 'sh', '-c', 'exit $0', '{code}'),
      );
      await farm.submit(
        ['cpu', 'gpu', 'gpu-xl'].flatMap((tier) => [0, 65].map((code) => ({ tier, code }))),
        '--wait',
        ...flags,
      );
      await Promise.all(workers.map((worker) => worker.stop('SIGTERM')));
      await farm.cli(['dlq', 'purge', '--all', '--yes', ...flags]);
      await farm.submit(
        Array.from({ length: 4 + index }, (_, frame) => ({ tier: 'gpu', frame })),
        ...flags,
      );
      await farm.cli(['hold', '--where', 'frame = 0', ...flags]);
      await expect.poll(() => values(scalers[1])).toEqual([3 + index]);
    }
    expect(
      (await values('sum(increase(render_router_job_outcomes_total{farm="lab", outcome="failed"}[5m]))'))[0],
    ).toBeGreaterThan(2.5);
    await farm.cli(['pause', 'render-print']);
    await expect.poll(() => values(sides[0].scalers[1])).toEqual([0]);
    for (const query of sides.flatMap(({ queries }) => queries))
      await expect.poll(() => values(query), { message: query }).not.toEqual([]);

    await sides[1].router.stop();
    await until('the alert', () => alerts().some(({ labels }) => labels.alertname === 'RenderRouterAbsent'), 100_000);
    expect(
      alerts()
        .filter(({ labels }) => !labels.alarm)
        .map(({ labels }) => labels.farm),
    ).toEqual(['lab']);
    for (const [index, { queries }] of sides.entries())
      for (const query of queries.filter((each) => !each.includes('rate(')))
        expect((await values(query)).length > 0, query).toBe(index === 0);
  },
);
