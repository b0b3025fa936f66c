import { execFileSync, spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseEnv } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { makeCertificates } from '../support/access.ts';
import { RouterProcess, SHIPPED_ROUTES } from '../support/farm.ts';
import { owned, scratchDirectory } from '../support/fixture.ts';
import { blocks } from '../support/pages.ts';
import { CLI, cli, Process, run } from '../support/process.ts';
import { required, tool } from '../support/tools.ts';

const hasNamespaces = required(
  'a network namespace',
  tool('ip') && process.getuid?.() === 0 && spawnSync('unshare', ['-n', 'true']).status === 0,
);

/** Two machines on a link of their own, each with its folder and the command on its PATH. */
function twoMachines() {
  const root = scratchDirectory();
  const ip = (command: string) => execFileSync('ip', command.split(' '));
  const names = ['first', 'second'].map((name) => `render-${name}-${process.pid}`);
  for (const name of names) {
    ip(`netns add ${name}`);
    onTestFinished(() => void ip(`netns delete ${name}`));
  }
  ip(`-n ${names[0]} link add eth0 type veth peer name eth0 netns ${names[1]}`);
  symlinkSync(CLI, join(root, 'render-router'));
  return names.map((name, index) => {
    for (const command of [`addr add 10.0.0.${index + 1}/24 dev eth0`, 'link set eth0 up', 'link set lo up'])
      ip(`-n ${name} ${command}`);
    const options = { cwd: join(root, name), env: { PATH: `${root}:${process.env.PATH}`, no_proxy: '*' } };
    mkdirSync(options.cwd);
    const args = (script: string) => ['netns', 'exec', name, 'sh', '-ec', script];
    return {
      folder: options.cwd,
      run: (script: string) => run('ip', args(script), options),
      start: (script: string) =>
        owned(new RouterProcess('ip', args(script.replace(/^render-router/m, 'exec $&')), options), 'SIGTERM'),
    };
  });
}

test.skipIf(!hasNamespaces)(
  'the steps from one machine to ten run as written, and the farm keeps its jobs',
  async () => {
    const [first, second] = twoMachines();
    const step = (label: string) => blocks(`sh ${label}`)[0][1];
    await first.run('render-router init');
    const alone = await first.start('render-router serve --embedded --http 0.0.0.0:9464').ready();
    await first.run(`echo '{"id":"early","tier":"gpu","scene":"a"}' | render-router submit`);
    expect((await second.run('render-router status --server 10.0.0.1')).code).toBe(3);
    const statusOf = async (flags: string) =>
      (await second.run(`curl -s -o /dev/null -w '%{http_code}' ${flags} http://10.0.0.1:9464/api/jobs`)).stdout;
    expect(await statusOf('-H "Host: localhost" -u any:thing')).toBe('403');
    await alone.stop('SIGTERM');

    const router = await first.start(step('first-machine')).ready();
    const logins = join(first.folder, 'render-router-data/logins');
    expect(readdirSync(logins).map((file) => statSync(join(logins, file)).mode & 0o077)).toEqual(Array(8).fill(0));
    cpSync(logins, second.folder, { recursive: true });
    expect(await second.run('render-router status --server 10.0.0.1')).toMatchObject({
      code: 3,
      stderr: expect.stringContaining('did not let'),
    });
    await second.start(step('render-node')).printed(/Done with early/);
    expect((await second.run(step('artist'))).stdout).toContain('1 of 1 job done');

    const { NATS_PASSWORD: password } = parseEnv(readFileSync(join(logins, 'render-viewer.env'), 'utf8'));
    expect([await statusOf(''), await statusOf(`-u render-viewer:${password}`)]).toEqual(['401', '200']);
    expect(router.output).toContain('set -a; . ./render-submitter.env');
    expect(router.output).not.toMatch(/p[\da-f]{40}/);
  },
);

test('with a certificate it speaks only TLS, gives a new stream its login, and keeps both over a restart', async () => {
  const cwd = scratchDirectory();
  const { ca, cert, key } = makeCertificates(join(cwd, 'tls'));
  writeFileSync(join(cwd, 'routes.yaml'), SHIPPED_ROUTES);
  const serve = (...flags: string[]) =>
    owned(
      new RouterProcess(
        process.execPath,
        [CLI, 'serve', '--embedded', '--port', '0', '--http', '127.0.0.1:0', ...flags],
        { cwd },
      ),
      'SIGTERM',
    ).ready();
  const secured = ['--listen', '127.0.0.1', '--cert', cert, '--key', key, '--tlsca', ca];
  const envOf = (user: string): any => ({
    ...parseEnv(readFileSync(join(cwd, `render-router-data/logins/render-${user}.env`), 'utf8')),
    NATS_CA: ca,
  });

  const router = await serve(...secured);
  writeFileSync(join(cwd, 'routes.yaml'), SHIPPED_ROUTES.replaceAll('render-thumbnails', 'previews'));
  await router.printed(/in force as revision 2/);
  await owned(
    new Process(process.execPath, [CLI, 'work', 'previews', '--', 'true'], { env: envOf('pool-previews') }),
  ).printed(/Working on/);
  const submitter = envOf('submitter');
  expect((await cli(['submit', '--wait'], { env: submitter, input: '{"id":"a","tier":"cpu"}' })).code).toBe(0);
  expect((await cli(['submit'], { env: { ...submitter, NATS_CA: '' }, input: '{"tier":"cpu"}' })).code).toBe(3);
  const overHttps = await run('curl', [
    '-sf',
    '--noproxy',
    '*',
    '--cacert',
    ca,
    '-u',
    `render-submitter:${submitter.NATS_PASSWORD}`,
    `${submitter.RENDER_URL}/api/jobs/a`,
  ]);
  expect([submitter.RENDER_URL.slice(0, 6), overHttps.json.state]).toEqual(['https:', 'done']);
  await router.stop('SIGTERM');

  await (await serve(...secured)).stop('SIGTERM');
  expect(envOf('submitter').NATS_PASSWORD).toBe(submitter.NATS_PASSWORD);
  expect(JSON.parse((await (await serve()).get('/api/jobs/a')).text).state).toBe('done');
});

test("a key in the certificate's file is not handed out, and a user's name cannot restart the broker", async () => {
  const cwd = scratchDirectory();
  writeFileSync(join(cwd, 'routes.yaml'), SHIPPED_ROUTES);
  await run(
    'openssl',
    'req -x509 -newkey ed25519 -nodes -subj /CN=farm -addext subjectAltName=IP:127.0.0.1 -keyout both.pem -out both.pem'.split(
      ' ',
    ),
    { cwd },
  );
  const flags = '--port 0 --http 127.0.0.1:0 --listen 127.0.0.1 --cert both.pem --key both.pem'.split(' ');
  const router = await owned(
    new RouterProcess(process.execPath, [CLI, 'serve', '--embedded', ...flags], { cwd }),
    'SIGTERM',
  ).ready();
  const logins = join(cwd, 'render-router-data/logins');
  expect(readFileSync(join(logins, 'ca.crt'), 'utf8')).toMatch(/^-+BEGIN CERTIFICATE-+[^-]+-+END CERTIFICATE-+\n$/);

  const env: any = {
    ...parseEnv(readFileSync(join(logins, 'render-viewer.env'), 'utf8')),
    NATS_CA: join(logins, 'ca.crt'),
  };
  await cli(['status', '--user', 'will be DISABLED'], { env });
  await router.printed(/will be DISABLED/);
  expect([(await cli(['status'], { env })).code, router.output.includes('cannot write')]).toEqual([0, false]);
});
