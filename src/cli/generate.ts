import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Argument } from '@commander-js/extra-typings';
import { loadFarm } from '../config/load.ts';
import { schemaFiles } from '../generate/schema.ts';
import type { Farm } from '../rules/farm.ts';
import { localCommand, routesOption } from './options.ts';
import { answer } from './output.ts';

type Files = Record<string, string>;

type Generator = (
  farm: () => Promise<Farm>,
  options: { account?: string; runbook: string; prometheus: string },
) => Promise<Files>;

const GENERATORS = {
  alerts: async (farm, { runbook }) => (await import('../generate/alerts.ts')).alertFiles(await farm(), runbook),
  dashboards: async (farm) => (await import('../generate/dashboards.ts')).dashboardFiles(await farm()),
  permissions: async (farm, { account }) =>
    (await import('../generate/permissions.ts')).permissionFiles(await farm(), account),
  kubernetes: async (farm, { runbook }) =>
    (await import('../generate/kubernetes.ts')).kubernetesFiles(await farm(), runbook),
  keda: async (farm, { prometheus }) => (await import('../generate/keda.ts')).kedaFiles(await farm(), prometheus),
  schema: () => Promise.resolve(schemaFiles()),
} satisfies Record<string, Generator>;

export const command = localCommand('generate', 'write files that derive from the routes file')
  .addArgument(new Argument('<what>').choices(Object.keys(GENERATORS) as (keyof typeof GENERATORS)[]))
  .addOption(routesOption)
  .option('--out <dir>', 'where to write (default: one file is printed, and several go to ./<what>)')
  .option(
    '--account <name>',
    "for permissions: the account that has the farm's streams (default: the namespace in capitals)",
  )
  .option(
    '--runbook <url>',
    'for alerts and kubernetes: where people find the runbook, which every router serves',
    'http://127.0.0.1:9464/runbook',
  )
  .option(
    '--prometheus <url>',
    "for keda: Prometheus, as KEDA's own pods reach it",
    'http://prometheus-operated.monitoring.svc:9090',
  )
  .action(async (what, options) => {
    const generate: Generator = GENERATORS[what];
    const files = Object.entries(await generate(() => loadFarm(options.routes), options));
    const [only] = files;
    if (options.out === undefined && only && files.length === 1) {
      const [name, content] = only;
      return answer({ json: options.json && !name.endsWith('.json') }, { name, content }, () => content.trimEnd());
    }
    const directory = options.out ?? what;
    await mkdir(directory, { recursive: true });
    for (const [name, content] of files) await writeFile(join(directory, name), content);
    const paths = files.map(([name]) => join(directory, name));
    answer(options, { files: paths }, () => paths.map((path) => `Wrote ${path}`).join('\n'));
  });
