#!/usr/bin/env node
/**
 * Runs the bundled CLI from V8's code cache, which halves the time of a short command. Each command's first run
 * writes the cache. Node 20 has no call that does this.
 */
import { mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Script } from 'node:vm';
import { cacheDirectory } from '../system/cache.ts';

/** Set by the build, since V8 would take the cache of any source of the same length. */
declare const BUNDLE_HASH: string;

function unlessItFails<Result>(useCache: () => Result): Result | undefined {
  try {
    return useCache();
  } catch {
    return undefined;
  }
}

const filename = join(__dirname, 'commands.cjs');
const command = /^[a-z]{1,12}$/.exec(process.argv[2] ?? '')?.[0] ?? 'help';
const folder = (): string => join(cacheDirectory(), 'code', `${BUNDLE_HASH}-${process.version}-${process.arch}`);
const cachedData = unlessItFails(() => readFileSync(join(folder(), command)));
const script = new Script(readFileSync(filename, 'latin1'), {
  filename,
  cachedData,
});

if (!cachedData) {
  process.on('exit', () =>
    unlessItFails(() => {
      const draft = join(folder(), `${command}.${process.pid}`);
      mkdirSync(folder(), { recursive: true, mode: 0o700 });
      writeFileSync(draft, script.createCachedData());
      renameSync(draft, join(folder(), command));
    }),
  );
}
(script.runInThisContext() as (load: NodeJS.Require, file: string) => void)(require, filename);
