import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { connect } from 'nats';
import { expect, onTestFinished, test } from 'vitest';
import { releaseName } from '../../src/embedded/release.ts';
import { RouterProcess } from '../support/farm.ts';
import { scratchDirectory } from '../support/fixture.ts';
import { CLI, until } from '../support/process.ts';

function serveEmbedded(data: string, env = {}, port = '0') {
  const router = new RouterProcess(
    process.execPath,
    [CLI, 'serve', '--embedded', '--port', port, '--data', data, '--http', '127.0.0.1:0'],
    { env },
  );
  onTestFinished(async () => {
    await router.stop('SIGTERM');
  });
  return router;
}

const serverOf = async (router: RouterProcess) =>
  (await router.printed(/Publish jobs to render\.incoming on (nats:[/\d.:]+\d)/))[1];

test('the embedded broker keeps its data, syncs each write, and ends with a killed router', async () => {
  const data = scratchDirectory();
  const first = serveEmbedded(data);
  const url = await serverOf(first);
  const nc = await connect({ servers: url, reconnect: false });
  await nc.jetstream().publish('render.incoming', '{"tier":"gpu"}');
  expect(readFileSync(join(data, 'nats.conf'), 'utf8')).toContain('sync_interval: always');

  const [sameData, samePort] = [serveEmbedded(data), serveEmbedded(scratchDirectory(), {}, new URL(url).port)];
  await sameData.printed(/already keeps its data in/);
  await samePort.printed(/Port \d+ is taken/);

  await first.stop('SIGKILL');
  await nc.closed();
  const again = await connect({ servers: await serverOf(serveEmbedded(data)), reconnect: false });
  const jsm = await again.jetstreamManager();
  await until('the job', async () => (await jsm.streams.info('render-print')).state.messages === 1);
  await again.close();
});

/** A machine with no apt and no nats-server, and a loopback server in place of the official releases. */
async function machineWithReleases(sumOf: (archive: Buffer) => string) {
  const work = scratchDirectory();
  mkdirSync(join(work, releaseName()));
  const real = execFileSync('sh', ['-c', 'command -v "$0"', process.env.NATS_SERVER_BIN!]).toString().trim();
  writeFileSync(join(work, releaseName(), 'nats-server'), `#!/bin/sh\nexec "${real}" "$@"\n`, { mode: 0o755 });
  const archive = execFileSync('tar', ['-czf', '-', releaseName()], { cwd: work });
  const releases = createServer(({ url }, response) =>
    response.end(url!.endsWith('SHA256SUMS') ? `${sumOf(archive)}  ${releaseName()}.tar.gz\n` : archive),
  );
  await once(releases.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void releases.close());
  for (const tool of ['tar', 'gzip'])
    symlinkSync(
      execFileSync('sh', ['-c', `command -v ${tool}`])
        .toString()
        .trim(),
      join(work, tool),
    );
  const { port } = releases.address() as { port: number };
  return { PATH: work, XDG_CACHE_HOME: work, NATS_SERVER_BIN: '', NATS_SERVER_RELEASES: `http://127.0.0.1:${port}` };
}

test('without Debian, the official release is fetched into the cache', async () => {
  const machine = await machineWithReleases((archive) => createHash('sha256').update(archive).digest('hex'));
  const router = await serveEmbedded(scratchDirectory(), machine).ready();
  expect(router.output).toContain(`Getting nats-server into ${machine.XDG_CACHE_HOME}`);
});

test('a release with the wrong checksum is refused, with what to install', async () => {
  const router = serveEmbedded(scratchDirectory(), await machineWithReleases(() => '0'.repeat(64)));
  await router.printed(/does not match its published checksum\nInstall it from .*NATS_SERVER_BIN/);
  expect(await router.exited).toBe(1);
});
