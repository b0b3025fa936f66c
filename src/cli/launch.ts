#!/usr/bin/env node
/** Turns on the compile cache, and runs the smallest bundle that has the command. */
import { enableCompileCache } from 'node:module';
import { setFlagsFromString } from 'node:v8';
import { cacheDirectory } from '../system/cache.ts';

/** The commands that have a bundle of their own. Set by the build. */
declare const QUICK_COMMANDS: string[];

/** Without these, garbage and the allocator's gaps take a busy router past 300 MB. Both are read only at the start. */
const YOUNG_SPACE = '--max-semi-space-size=16';
const ALLOCATOR = { MALLOC_ARENA_MAX: '2', MALLOC_MMAP_THRESHOLD_: '262144' };

const { argv, env, execArgv, execPath } = process;
// Without /proc, Node does not know its own path.
if (argv[2] === 'serve' && execPath.startsWith('/') && !execArgv.includes(YOUNG_SPACE))
  process.execve?.(execPath, [execPath, YOUNG_SPACE, ...execArgv, ...argv.slice(1)], { ...ALLOCATOR, ...env });

enableCompileCache(`${cacheDirectory()}/compiled`);
// The cache holds only what is compiled before a file runs. The bundle's first line turns this off again.
setFlagsFromString('--no-lazy');
require(`${__dirname}/${QUICK_COMMANDS.find((name) => name === argv[2]) ?? 'commands'}.cjs`);
