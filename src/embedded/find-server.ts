import { execFile } from 'node:child_process';
import { mkdir, mkdtempDisposable, rename } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { isNewEnough, LEAST_SERVER_VERSION } from '../nats/version.ts';
import { FarmError, messageOf } from '../job/errors.ts';
import { cacheDirectory } from '../system/cache.ts';
import { unpackDebianPackages } from './debian.ts';
import { OFFICIAL_RELEASES, unpackRelease } from './release.ts';

async function isUsable(program: string): Promise<boolean> {
  const { stdout } = await promisify(execFile)(program, ['--version'], { timeout: 10_000 }).catch(() => ({
    stdout: '',
  }));
  return isNewEnough(/v(\d\S+)/.exec(stdout)?.[1] ?? '0');
}

async function install(cached: string, tell: (news: string) => void): Promise<string> {
  const releases = process.env.NATS_SERVER_RELEASES || OFFICIAL_RELEASES;
  const ways: Record<string, (work: string) => Promise<string>> = {
    "Debian's package": async (work) => join(await unpackDebianPackages(['nats-server'], work), 'usr/sbin/nats-server'),
    'the official release': (work) => unpackRelease(releases, work),
  };
  tell(`Getting nats-server into ${cacheDirectory()}. This happens once.`);
  const failures: string[] = [];
  for (const [name, unpack] of Object.entries(ways)) {
    try {
      await mkdir(cacheDirectory(), { recursive: true });
      await using work = await mkdtempDisposable(join(cacheDirectory(), 'download-'));
      const program = await unpack(work.path);
      if (!(await isUsable(program))) throw new Error('it is too old, or does not run here');
      await rename(program, cached);
      return cached;
    } catch (error) {
      failures.push(`- ${name}: ${messageOf(error).trim().split('\n').at(-1)}`);
    }
  }
  throw new FarmError(
    `Cannot get nats-server ${LEAST_SERVER_VERSION} or later:\n${failures.join('\n')}\n` +
      'Install it from https://github.com/nats-io/nats-server/releases (on macOS: brew install nats-server), ' +
      'and put it on PATH or name it in NATS_SERVER_BIN.',
  );
}

/** A new enough nats-server: the one named in the environment, on PATH or in the cache, or else a fresh download. */
export async function findNatsServer(tell: (news: string) => void): Promise<string> {
  const named = process.env.NATS_SERVER_BIN;
  if (named) {
    if (await isUsable(named)) return named;
    throw new FarmError(
      `NATS_SERVER_BIN is ${named}, which is not nats-server ${LEAST_SERVER_VERSION} or later. Mend or unset it.`,
    );
  }
  const cached = join(cacheDirectory(), 'nats-server');
  for (const program of ['nats-server', cached]) if (await isUsable(program)) return program;
  return install(cached, tell);
}
