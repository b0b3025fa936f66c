// Writes the files that derive from routes.yaml and the code: node scripts/generate.js [ROOT]
import { execFileSync } from 'node:child_process';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

const root = process.argv[2] ?? '.';
const generated = join(root, 'deploy/generated');
const generate = (what, out) => execFileSync(process.execPath, ['dist/cli.cjs', 'generate', what, '--out', out]);

rmSync(generated, { recursive: true, force: true });
generate('schema', root);
for (const what of ['alerts', 'dashboards', 'permissions', 'keda', 'kubernetes']) generate(what, join(generated, what));

writeFileSync(
  join(generated, 'kubernetes/routes.yaml'),
  `${readFileSync('routes.yaml', 'utf8')}\nstream_replicas: 3\n`,
);
