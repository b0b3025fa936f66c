import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { unpackDebianPackages } from '../../src/embedded/debian.ts';
import { cacheDirectory } from '../../src/system/cache.ts';

const PROMETHEUS = join(cacheDirectory(), 'prometheus');

/** Unpacks Debian's Prometheus into the cache, where there is a Debian. */
export async function fetchPrometheus() {
  if (existsSync(PROMETHEUS) || !existsSync('/etc/debian_version')) return;
  mkdirSync(cacheDirectory(), { recursive: true });
  const work = mkdtempSync(`${PROMETHEUS}-`);
  try {
    renameSync(
      join(await unpackDebianPackages(['prometheus', 'promtool', 'prometheus-alertmanager'], work), 'usr/bin'),
      PROMETHEUS,
    );
  } finally {
    rmSync(work, { recursive: true, force: true });
  }
}

/** A test that needs what is missing is skipped, except in CI, which installs everything. */
export function required<T>(what: string, found: T) {
  if (!found && process.env.CI) throw new Error(`${what} is missing`);
  return found;
}

/** The path of a program, or '' when it is not at hand. */
export function tool(name: string) {
  const env = { PATH: `${PROMETHEUS}:${process.env.PATH}` };
  return required(name, spawnSync('/bin/sh', ['-c', 'command -v "$0"', name], { env }).stdout.toString().trim());
}
