import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { unpackDebianPackages } from '../src/embedded/debian.ts';
import { cacheDirectory } from '../src/system/cache.ts';

const PEERS = join(cacheDirectory(), 'peers');

/** The folder of a conda-forge package's programs, installed into the cache if need be. */
export function condaPrograms(name: string) {
  const prefix = join(PEERS, name);
  if (!existsSync(join(prefix, 'bin'))) {
    execFileSync('micromamba', ['create', '-y', '-q', '-p', prefix, '-c', 'conda-forge', name], {
      stdio: ['ignore', 'ignore', 'inherit'],
    });
  }
  return join(prefix, 'bin');
}

const GO_LIBRARIES = [
  'github-nats-io-go-nats',
  'github-nats-io-nkeys',
  'github-nats-io-nuid',
  'github-klauspost-compress',
  'golang-x-crypto',
  'golang-x-sys',
];

/** The baseline: GO_ROUTER if set, or else bench/go-router built with conda-forge's Go and Debian's libraries. */
export async function goRouter() {
  if (process.env.GO_ROUTER) return process.env.GO_ROUTER;
  const program = join(PEERS, 'go-router');
  if (existsSync(program)) return program;
  const work = join(PEERS, 'go-libraries');
  mkdirSync(work, { recursive: true });
  const root = await unpackDebianPackages(
    GO_LIBRARIES.map((name) => `golang-${name}-dev`),
    work,
  );
  execFileSync(join(condaPrograms('go-nocgo'), 'go'), ['build', '-o', program, 'bench/go-router/main.go'], {
    env: { ...process.env, GO111MODULE: 'off', CGO_ENABLED: '0', GOPATH: join(root, 'usr/share/gocode') },
  });
  return program;
}
