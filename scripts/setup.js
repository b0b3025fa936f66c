// Installs and builds whatever is missing or stale, so that `npm start` and `npm test` work in a fresh clone.
import './require-node.js';
import { execFileSync } from 'node:child_process';
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';

const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
const run = (program, ...args) => execFileSync(program, args, { stdio: ['ignore', process.stderr, 'inherit'] });

if (
  changedAt('node_modules/.package-lock.json') < changedAt('package-lock.json') ||
  !changedAt('node_modules/esbuild')
) {
  console.error('Installing dependencies.');
  run('npm', 'ci', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund', '--loglevel=error');
}

const sources = readdirSync('src', { recursive: true }).map((file) => join('src', file));
const inputs = [...sources, 'routes.yaml', 'docs/runbook.md', 'package.json', 'package-lock.json', 'scripts/build.js'];
if (Math.max(...inputs.map(changedAt)) > changedAt('dist/cli.cjs')) run(process.execPath, 'scripts/build.js');
