#!/usr/bin/env node
/** Turns on the compile cache, and runs the smallest bundle that has the command. */
import { enableCompileCache } from 'node:module';
import { setFlagsFromString } from 'node:v8';
import { cacheDirectory } from '../system/cache.ts';

/** The commands that have a bundle of their own. Set by the build. */
declare const QUICK_COMMANDS: string[];

enableCompileCache(`${cacheDirectory()}/compiled`);
// The cache holds only what is compiled before a file runs. The bundle's first line turns this off again.
setFlagsFromString('--no-lazy');
require(`${__dirname}/${QUICK_COMMANDS.find((name) => name === process.argv[2]) ?? 'commands'}.cjs`);
