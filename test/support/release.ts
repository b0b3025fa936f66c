import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, renameSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { cacheDirectory } from '../../src/system/cache.ts';

/** The release that wrote layout 1. */
const COMMIT = '4284ba30827af405d8724a567bb833ebbb08359e';
const FOLDER = join(cacheDirectory(), 'releases', COMMIT.slice(0, 7));

export const FIRST_RELEASE = { cli: join(FOLDER, 'dist/cli.cjs'), library: join(FOLDER, 'dist/index.js') };

/** Builds that release from this repository's history, once. False in a copy that has no history. */
export function buildFirstRelease() {
  if (existsSync(FOLDER)) return true;
  if (spawnSync('git', ['cat-file', '-e', COMMIT]).status !== 0) return false;
  mkdirSync(dirname(FOLDER), { recursive: true });
  const work = mkdtempSync(`${FOLDER}-`);
  execFileSync('tar', ['-x', '-C', work], { input: execFileSync('git', ['archive', COMMIT], { maxBuffer: 2 ** 26 }) });
  execFileSync(process.execPath, ['scripts/setup.js'], { cwd: work });
  renameSync(work, FOLDER);
  return true;
}
