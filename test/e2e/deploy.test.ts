import { cpSync, globSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { parseEnv } from 'node:util';
import { expect, test } from 'vitest';
import { ACCOUNTS, makeCertificates, passwordOf, PASSWORDS, USERS } from '../support/access.ts';
import { RouterProcess } from '../support/farm.ts';
import { owned, scratchDirectory } from '../support/fixture.ts';
import { CLI, cli, freePort, Process, run } from '../support/process.ts';
import { tool } from '../support/tools.ts';

const [compose, systemd, promtool, amtool] = ['docker-compose', 'systemd-analyze', 'promtool', 'amtool'].map(tool);

function copyOfDeploy() {
  const root = scratchDirectory();
  for (const path of ['deploy', 'routes.yaml', 'routes.schema.json'])
    cpSync(path, join(root, path), { recursive: true, filter: (file) => !/compose\/(config|\.env)/.test(file) });
  return join(root, 'deploy/compose');
}

test('the generated files are up to date: run `npm run generate` if not', async () => {
  const root = scratchDirectory();
  await run(process.execPath, ['scripts/generate.js', root]);
  for (const path of ['deploy/generated', 'routes.schema.json'])
    expect((await run('diff', ['-r', path, join(root, path)])).output).toBe('');
});

test.skipIf(!compose)('the Compose file needs passwords, and publishes only on loopback', async () => {
  const cwd = copyOfDeploy();
  expect((await run(compose, ['config'], { cwd })).code).not.toBe(0);
  await run('./prepare', [], { cwd });
  const { services } = (await run(compose, ['config', '--format', 'json'], { cwd })).json;
  expect(Object.keys(services).sort()).toEqual([
    'alertmanager',
    'grafana',
    'nats',
    'prometheus',
    'router-1',
    'router-2',
  ]);
  expect(new Set(Object.values<any>(services).flatMap(({ ports }) => ports.map((port) => port.host_ip)))).toEqual(
    new Set(['127.0.0.1']),
  );
});

test("Compose's broker configuration starts only with passwords, and serves a router", async () => {
  const cwd = copyOfDeploy();
  await run('./prepare', [], { cwd });
  const config = join(cwd, 'nats.conf');
  writeFileSync(config, readFileSync(config, 'utf8').replace('/data', join(cwd, 'data')));
  expect((await run(process.env.NATS_SERVER_BIN!, ['-t', '-c', config])).code).toBe(1);
  const env = parseEnv(readFileSync(join(cwd, '.env'), 'utf8')) as Record<string, string>;
  const port = String(await freePort());
  owned(new Process(process.env.NATS_SERVER_BIN!, ['-c', config, '-a', '127.0.0.1', '-p', port], { env }));
  const login = {
    NATS_URL: `127.0.0.1:${port}`,
    NATS_USER: 'render-router',
    NATS_PASSWORD: env.RENDER_ROUTER_PASSWORD,
  };
  await owned(
    new RouterProcess(process.execPath, [CLI, 'serve', '--http', '127.0.0.1:0'], {
      cwd: join(cwd, 'config'),
      env: login,
    }),
  ).ready();
});

test.skipIf(!promtool || !amtool)("Prometheus and Alertmanager accept Compose's files", async () => {
  const cwd = copyOfDeploy();
  cpSync('deploy/generated/alerts/alerts.yaml', join(cwd, 'alerts.yaml'));
  expect((await run(promtool, ['check', 'config', 'prometheus.yaml'], { cwd })).code).toBe(0);
  expect((await run(amtool, ['check-config', 'alertmanager.yaml'], { cwd })).code).toBe(0);
});

test.skipIf(!systemd)('systemd accepts the units, and a worker may still load a GPU driver', async () => {
  const units = globSync('deploy/systemd/*.service').map((file) => resolve(file));
  expect(units).toHaveLength(3);
  expect(await run(systemd, ['verify', '--man=no', ...units])).toMatchObject({ code: 0, output: '' });
  const settings = (
    await run(systemd, ['security', '--offline=true', '--json=short', resolve('deploy/systemd/render-worker@.service')])
  ).json;
  const inTheWay =
    /^(NoNewPrivileges|Private(Tmp|Devices)|ProtectKernelModules|SystemCallFilter|MemoryDeny|Restrict|LockPersonality)/;
  expect(settings.filter(({ name }) => inTheWay.test(name)).map(({ set }) => set)).toEqual(
    expect.not.arrayContaining([true]),
  );

  const root = scratchDirectory();
  mkdirSync(join(root, 'etc'));
  await run('systemd-sysusers', ['--root', root, resolve('deploy/systemd/render-router.sysusers')]);
  for (const unit of units)
    expect(readFileSync(join(root, 'etc/passwd'), 'utf8')).toContain(
      `${/^User=(.*)/m.exec(readFileSync(unit, 'utf8'))![1]}:x:`,
    );
});

test('the three-node configuration runs a secured farm, which outlives a node', async () => {
  const root = scratchDirectory();
  const { ca } = makeCertificates(join(root, 'tls'));
  const ports = await Promise.all(Array.from({ length: 6 }, freePort));
  const example = parseEnv(readFileSync('deploy/nats/node.env', 'utf8')) as Record<string, string>;
  const nodes = [0, 1, 2].map((index) => {
    const cwd = join(root, `node-${index}`);
    mkdirSync(cwd);
    cpSync(join(root, 'tls'), join(cwd, 'tls'), { recursive: true });
    cpSync('deploy/nats/cluster.conf', join(cwd, 'cluster.conf'));
    writeFileSync(join(cwd, 'users.conf'), USERS);
    writeFileSync(join(cwd, 'accounts.conf'), ACCOUNTS);
    const env = {
      ...PASSWORDS,
      NODE_NAME: `nats-${index}`,
      NODE_LISTEN: example.NODE_LISTEN.replace('0.0.0.0:4222', `127.0.0.1:${ports[index]}`),
      NODE_CLUSTER_LISTEN: example.NODE_CLUSTER_LISTEN.replace('0.0.0.0:6222', `127.0.0.1:${ports[index + 3]}`),
      NODE_ROUTES: example.NODE_ROUTES.replace(
        /nats-(\d):6222/g,
        (_, number) => `127.0.0.1:${ports[2 + Number(number)]}`,
      ),
      FARM_STORAGE: '100MB',
    };
    return owned(new Process(process.env.NATS_SERVER_BIN!, ['-c', 'cluster.conf'], { cwd, env }));
  });
  const as = (role: string) => ({
    env: {
      NATS_URL: ports
        .slice(0, 3)
        .map((port) => `tls://127.0.0.1:${port}`)
        .join(),
      NATS_CA: ca,
      NATS_USER: `render-${role}`,
      NATS_PASSWORD: passwordOf(`render-${role}`),
    },
  });
  const serve = [CLI, 'serve', '--http', '127.0.0.1:0', '--routes', 'deploy/generated/kubernetes/routes.yaml'];
  await owned(new RouterProcess(process.execPath, serve, as('router'))).ready();
  await owned(
    new Process(process.execPath, [CLI, 'work', 'render-thumbnails', '--', 'true'], as('pool-render-thumbnails')),
  ).printed(/Working on/);
  const submit = async (frame: number) =>
    (await cli(['submit', '--wait', '--tier', 'cpu'], { ...as('submitter'), input: `{"frame":${frame}}` })).output;
  expect(await submit(1)).toContain('1 of 1 job done');
  expect((await cli(['status', '--json'], as('operator'))).json.storage.limitBytes).toBe(100 * 1024 * 1024);
  await nodes[0].stop();
  await expect.poll(() => submit(2), { timeout: 60_000 }).toContain('1 of 1 job done');
});
