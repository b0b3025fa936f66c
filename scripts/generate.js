// Writes the files that derive from routes.yaml and the code: node scripts/generate.js [ROOT]
import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse, stringify } from 'yaml';

const root = process.argv[2] ?? '.';
const generated = join(root, 'deploy/generated');
const generate = (what, out) => execFileSync(process.execPath, ['dist/cli.cjs', 'generate', what, '--out', out]);

rmSync(generated, { recursive: true, force: true });
generate('schema', root);
for (const what of ['alerts', 'dashboards', 'permissions', 'keda']) generate(what, join(generated, what));

const spec = parse(readFileSync(join(generated, 'alerts/alerts.yaml'), 'utf8'));
const rule = {
  apiVersion: 'monitoring.coreos.com/v1',
  kind: 'PrometheusRule',
  metadata: { name: 'render-router' },
  spec,
};
mkdirSync(join(generated, 'kubernetes'));
writeFileSync(join(generated, 'kubernetes/prometheus-rule.yaml'), stringify(rule, { lineWidth: 0 }));
writeFileSync(
  join(generated, 'kubernetes/routes.yaml'),
  `${readFileSync('routes.yaml', 'utf8')}\nstream_replicas: 3\n`,
);
