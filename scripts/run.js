// Runs a TypeScript file, which Node 20 cannot do by itself: node scripts/run.js FILE [ARGUMENT…]
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { build } from 'esbuild';

const [entry] = process.argv.splice(2, 1);
const outfile = resolve('node_modules/.cache/run', `${entry.replaceAll('/', '-')}.js`);
await build({ entryPoints: [entry], outfile, bundle: true, packages: 'external', format: 'esm', platform: 'node' });
await import(pathToFileURL(outfile).href);
