// Builds dist/: the library, the status page and the CLI.
import { hash } from 'node:crypto';
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as esbuild from 'esbuild';
import peggy from 'peggy';

const grammar = readFileSync('src/rules/selector.peggy', 'utf8');
writeFileSync('src/rules/selector-parser.js', peggy.generate(grammar, { output: 'source', format: 'es' }));
rmSync('dist', { recursive: true, force: true });

const build = (options) =>
  esbuild.build({ bundle: true, platform: 'node', target: 'node20', logLevel: 'warning', ...options });

await build({
  entryPoints: { index: 'src/index.ts', keeper: 'src/work/keeper.ts' },
  outdir: 'dist',
  format: 'esm',
  splitting: true,
  packages: 'external',
});

await build({
  entryPoints: ['index.html', 'page.css', 'page.ts'].map((file) => `src/status/page/${file}`),
  outdir: 'dist/page',
  format: 'esm',
  platform: 'browser',
  target: 'es2022',
  loader: { '.html': 'copy' },
});

// What short commands need is inlined, since finding and reading hundreds of modules would be most of their time.
const { metafile } = await build({
  entryPoints: ['src/cli/main.ts'],
  outfile: 'dist/commands.cjs',
  external: ['pino', 'prom-client', 'hono', '@hono/node-server', '@grafana/grafana-foundation-sdk'],
  define: { 'import.meta.url': 'bundleUrl' },
  inject: ['src/system/text-encoder.ts'],
  // src/cli/launch.ts calls this function.
  banner: {
    js: `(function (require, __filename) { "use strict"; const bundleUrl = require('node:url').pathToFileURL(__filename);`,
  },
  footer: { js: '})' },
  loader: { '.yaml': 'text' },
  // Reading the source is a tenth of a short command. Names stay, for stack traces.
  minifyWhitespace: true,
  minifySyntax: true,
  legalComments: 'none',
  metafile: true,
});
// esbuild leaves regular expressions as they are, and one character beyond ASCII would have V8 decode the whole file.
const escaped = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
writeFileSync('dist/commands.cjs', readFileSync('dist/commands.cjs', 'utf8').replace(/[\u0080-\uffff]/g, escaped));
const inlined = new Set(
  Object.keys(metafile.inputs).flatMap((file) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(file) ?? []),
);
const licences = [...inlined].map((folder) => {
  const { name, license } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
  const texts = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
  return [`# ${name} (${license})`, ...texts.map((file) => readFileSync(join(folder, file), 'utf8'))].join('\n\n');
});
writeFileSync('dist/commands.licences.txt', licences.join('\n\n'));

await build({
  entryPoints: ['src/cli/launch.ts'],
  outfile: 'dist/cli.cjs',
  define: { BUNDLE_HASH: JSON.stringify(hash('sha256', readFileSync('dist/commands.cjs')).slice(0, 16)) },
});
