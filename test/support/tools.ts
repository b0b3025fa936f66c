import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { unpackDebianPackages } from '../../src/embedded/debian.ts';
import { cacheDirectory } from '../../src/system/cache.ts';

const PROMETHEUS = join(cacheDirectory(), 'monitoring');

/** Unpacks Debian's Prometheus into the cache, where there is a Debian. */
export async function fetchPrometheus() {
  if (existsSync(PROMETHEUS) || !existsSync('/etc/debian_version')) return;
  mkdirSync(cacheDirectory(), { recursive: true });
  const work = mkdtempSync(`${PROMETHEUS}-`);
  try {
    renameSync(
      join(await unpackDebianPackages(['prometheus', 'promtool', 'prometheus-alertmanager'], work), 'usr'),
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
  const env = { PATH: `${PROMETHEUS}/bin:${process.env.PATH}` };
  return required(name, spawnSync('/bin/sh', ['-c', 'command -v "$0"', name], { env }).stdout.toString().trim());
}

/** Debian's Alertmanager reads its templates from /usr/share, so the unpacked one gets its own view of that folder. */
export function alertmanagerCommand() {
  const program = tool('prometheus-alertmanager');
  if (!program.startsWith(PROMETHEUS)) return program ? [program] : undefined;
  const inOwnView = ['-rm', 'sh', '-c', 'mount --bind "$0" /usr/share && exec "$@"', `${PROMETHEUS}/share`];
  return required('unshare', spawnSync('unshare', [...inOwnView, 'true']).status === 0)
    ? ['unshare', ...inOwnView, program]
    : undefined;
}
