// Builds dist/: the CLI and the library.
import { execFileSync } from 'node:child_process';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { build } from 'esbuild';
import peggy from 'peggy';

const grammar = readFileSync('src/rules/selector.peggy', 'utf8');
writeFileSync('src/rules/selector-parser.js', peggy.generate(grammar, { output: 'source', format: 'es' }));

rmSync('dist', { recursive: true, force: true });
await build({
  entryPoints: ['index.html', 'page.css', 'page.ts'].map((file) => `src/status/page/${file}`),
  outdir: 'dist/page',
  bundle: true,
  format: 'esm',
  loader: { '.html': 'copy' },
  logLevel: 'warning',
});
await build({
  entryPoints: { cli: 'src/cli/main.ts', index: 'src/index.ts', keeper: 'src/work/keeper.ts' },
  outdir: 'dist',
  bundle: true,
  splitting: true,
  packages: 'external',
  format: 'esm',
  platform: 'node',
  target: 'node20',
  loader: { '.yaml': 'text' },
  logLevel: 'warning',
});
