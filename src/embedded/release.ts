import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';

export const OFFICIAL_RELEASES = 'https://github.com/nats-io/nats-server/releases/download';
export const RELEASE = 'v2.15.1';

const ARCHITECTURES: Record<string, string> = { x64: 'amd64', ia32: '386', arm: 'arm7', ppc64: 'ppc64le' };

async function download(url: string): Promise<Buffer> {
  const response = await fetch(url, { signal: AbortSignal.timeout(300_000) });
  if (!response.ok) throw new Error(`${url} answered ${response.status}`);
  return Buffer.from(await response.arrayBuffer());
}

export function releaseName(): string {
  return `nats-server-${RELEASE}-${process.platform}-${ARCHITECTURES[process.arch] ?? process.arch}`;
}

/** Downloads the release into `work`, checks it against its published checksum, and returns the program's path. */
export async function unpackRelease(releases: string, work: string): Promise<string> {
  // `fetch` would refuse it too, but with the password in its message.
  if (releases.includes('@')) throw new Error('NATS_SERVER_RELEASES cannot hold a login');
  const file = `${releaseName()}.tar.gz`;
  const sums = (await download(`${releases}/${RELEASE}/SHA256SUMS`)).toString();
  const archive = await download(`${releases}/${RELEASE}/${file}`);
  const digest = createHash('sha256').update(archive).digest('hex');
  const listed = sums.split('\n').map((line) => line.trim().split(/[ *]+/));
  if (!listed.some(([sum, name]) => sum === digest && name === file))
    throw new Error(`${file} does not match its published checksum`);
  await writeFile(join(work, file), archive);
  await promisify(execFile)('tar', ['-xzf', file], { cwd: work });
  return join(work, releaseName(), 'nats-server');
}
