// Builds dist/: the library, the console and the CLI.
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as esbuild from 'esbuild';
import { marked } from 'marked';
import peggy from 'peggy';

const grammar = readFileSync('src/rules/selector.peggy', 'utf8');
writeFileSync('src/rules/selector-parser.js', peggy.generate(grammar, { output: 'source', format: 'es' }));
rmSync('dist', { recursive: true, force: true });

const build = (options) =>
  esbuild.build({ bundle: true, platform: 'node', target: 'node26', logLevel: 'warning', ...options });

await build({
  entryPoints: { index: 'src/index.ts', keeper: 'src/work/keeper.ts', 'index-thread': 'src/records/index-thread.ts' },
  outdir: 'dist',
  format: 'esm',
  splitting: true,
  packages: 'external',
});

await build({
  entryPoints: ['index.html', 'page.css', 'page.tsx'].map((file) => `src/console/${file}`),
  outdir: 'dist/page',
  format: 'esm',
  platform: 'browser',
  target: 'es2022',
  loader: { '.html': 'copy' },
  jsx: 'automatic',
  jsxImportSource: 'preact',
  minify: true,
});

// Alerts link to its headings. The other pages of the docs are not served, so links to those become text.
const runbook = marked
  .parse(readFileSync('docs/runbook.md', 'utf8').replaceAll(/\[([^\]]+)\]\([^#)][^)]*\)/g, '$1'))
  .replaceAll(/<h2>([\w-]+)/g, '<h2 id="$1">$1');
const shell = readFileSync('src/console/index.html', 'utf8').replace(/<script.*/, '');
writeFileSync(
  'dist/page/runbook.html',
  shell.replace(/<noscript>[^]*<\/noscript>/, () => `<main class="prose">${runbook}</main>`),
);

/** The two NATS packages each pin their own nats-core. A bundle gets only the newer, and loads half as much. */
const oneNatsCore = {
  name: 'one-nats-core',
  setup({ onResolve, resolve }) {
    onResolve({ filter: /^@nats-io\/nats-core/ }, ({ path, kind }) =>
      kind === 'require-call'
        ? resolve(path, { kind: 'import-statement', resolveDir: 'node_modules/@nats-io/transport-node' })
        : undefined,
    );
  },
};

// What commands need is inlined, since finding and reading hundreds of modules would be most of their time.
async function bundleCommands(name, entry) {
  const outfile = `dist/${name}.cjs`;
  const { metafile } = await build({
    ...entry,
    outfile,
    external: [
      'pino',
      'prom-client',
      'hono',
      '@hono/node-server',
      '@hono/zod-openapi',
      '@grafana/grafana-foundation-sdk',
    ],
    // Only its ES modules can be trimmed to what is used.
    alias: { yaml: './node_modules/yaml/browser/index.js' },
    plugins: [oneNatsCore],
    define: { 'import.meta.dirname': '__dirname' },
    banner: { js: `"use strict"; require('node:v8').setFlagsFromString('--lazy');` },
    loader: { '.yaml': 'text' },
    // Reading the source is a tenth of a short command. Names stay, for stack traces.
    minifyWhitespace: true,
    minifySyntax: true,
    legalComments: 'none',
    metafile: true,
  });
  // esbuild leaves regular expressions as they are, and one character beyond ASCII would have V8 decode the whole file.
  const escaped = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  writeFileSync(outfile, readFileSync(outfile, 'utf8').replace(/[\u0080-\uffff]/g, escaped));
  return Object.keys(metafile.inputs);
}

/** Scripts run these many times, so each starts from a bundle that has nothing else. */
const QUICK_COMMANDS = ['submit', 'status', 'explain', 'why', 'jobs'];
for (const name of QUICK_COMMANDS) {
  const contents = `import { command } from './${name}.ts'; import { run } from './run.ts'; run([command]);`;
  await bundleCommands(name, { stdin: { contents, resolveDir: 'src/cli' } });
}
const inputs = await bundleCommands('commands', { entryPoints: ['src/cli/main.ts'] });
const inlined = new Set(inputs.flatMap((file) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(file) ?? []));
const licences = [...inlined].map((folder) => {
  const { name, license } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
  const texts = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
  return [`# ${name} (${license})`, ...texts.map((file) => readFileSync(join(folder, file), 'utf8'))].join('\n\n');
});
writeFileSync('dist/commands.licences.txt', licences.join('\n\n'));

await build({
  entryPoints: ['src/cli/launch.ts'],
  outfile: 'dist/cli.cjs',
  define: { QUICK_COMMANDS: JSON.stringify(QUICK_COMMANDS) },
  // An old Node must get as far as the check.
  target: 'node14',
  inject: ['scripts/require-node.js'],
});
