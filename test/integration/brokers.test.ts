import { mkdirSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { expect, test } from 'vitest';
import { loginOf, passwordOf, SECURED } from '../support/access.ts';
import { DEAD, type TestFarm } from '../support/farm.ts';
import { openFarm, runningFarm } from '../support/fixture.ts';
import { NatsServer } from '../support/nats-server.ts';
import { cli, freePort, until } from '../support/process.ts';
import { poolRoutes, shellWorker } from '../support/workers.ts';

const account = (limits: string) =>
  `accounts { A { jetstream { ${limits} }, users: [{ user: u, password: p }] } }\nno_auth_user: u`;

test('a job from before max_payload was lowered is dead-lettered whole, and stops nothing', async () => {
  const { farm, router } = await runningFarm({ routes: poolRoutes(), config: 'max_payload: 4MB' });
  await router.stop('SIGTERM');
  const big = JSON.stringify({ id: 'big', pad: 'x'.repeat(3e6) });
  for (const job of [big, { id: 'small' }, { id: 'bad', tier: 'tpu' }]) await farm.publish(job);
  farm.server.config = '';
  await farm.restartBroker();
  await farm.startRouter();
  await farm.routed(20_000);
  expect([await farm.ids('pool'), await farm.ids(DEAD)]).toEqual([['small'], ['big', 'bad']]);
  expect((await farm.cli(['dlq', 'show', 'big', '--body'])).stdout === big).toBe(true);
});

test.for(['max_request_batch: 10', 'max_ack_pending: 10'])('a farm works under %s', async (limit) => {
  const { farm } = await runningFarm({ routes: poolRoutes(), config: `jetstream { limits { ${limit} } }` });
  await shellWorker(farm, 'exit 65');
  expect((await farm.submit([{ id: 'a' }], '--wait')).stdout).toMatch(/a failed/);
  expect(await farm.alarms()).toEqual(['dead-letters']);
});

test.for([
  ['max_bytes_required: true, max_file: 1GB', /Turn off max_bytes_required/],
  ['max_streams: 5', /Raise the account's max_streams/],
  ['max_consumers: 2', /Raise the account's max_consumers/],
] as const)('an account with %s is refused with the setting to change', async ([limits, mend]) => {
  const router = (await openFarm({ routes: poolRoutes(), config: account(limits) })).spawnRouter();
  await router.printed(mend);
  expect(await router.exited).toBe(1);
});

test('an account with only an R3 tier works with three replicas, and is told so with one', async () => {
  const keys = createRequire(import.meta.resolve('nats'))('nkeys.js');
  const encode = (value: unknown) =>
    Buffer.from(value instanceof Uint8Array ? value : JSON.stringify(value)).toString('base64url');
  const tokenOf = (issuer: any, subject: any, nats: object) => {
    const claims = `${encode({ typ: 'JWT', alg: 'ed25519-nkey' })}.${encode({ iat: 1, iss: issuer.getPublicKey(), sub: subject.getPublicKey(), nats: { ...nats, version: 2 } })}`;
    return `${claims}.${encode(issuer.sign(Buffer.from(claims)))}`;
  };
  const [operator, system, studio, user] = [
    keys.createOperator(),
    keys.createAccount(),
    keys.createAccount(),
    keys.createUser(),
  ];
  const unlimited = { subs: -1, data: -1, payload: -1, conn: -1, imports: -1, exports: -1, wildcards: true };
  const tiered_limits = { R3: { disk_storage: 1e9, mem_storage: 0, streams: -1, consumer: -1 } };
  const preloaded = [
    [system, {}],
    [studio, { tiered_limits }],
  ].map(
    ([key, limits]) =>
      `${key.getPublicKey()}: "${tokenOf(operator, key, { type: 'account', limits: { ...unlimited, ...limits } })}"`,
  );
  const config = `operator: "${tokenOf(operator, operator, { type: 'operator' })}"\nsystem_account: ${system.getPublicKey()}\nresolver: MEMORY\nresolver_preload { ${preloaded.join()} }`;
  const jwt = tokenOf(studio, user, { type: 'user', subs: -1, data: -1, payload: -1 });
  const { jwtAuthenticator } = await import('nats');
  const farm = await openFarm({
    routes: poolRoutes(),
    config,
    cluster: true,
    client: { authenticator: jwtAuthenticator(jwt, user.getSeed()) },
  });
  const part = (name: string, text: string) => `-----BEGIN ${name}-----\n${text}\n------END ${name}------\n\n`;
  writeFileSync(
    farm.path('creds'),
    part('NATS USER JWT', jwt) + part('USER NKEY SEED', Buffer.from(user.getSeed()).toString()),
  );
  await farm.spawnRouter('--creds', 'creds').printed(/Set stream_replicas/);
  farm.writeRoutes(`${poolRoutes()}stream_replicas: 3\n`);
  await farm.startRouter('--creds', 'creds');
  await until('a job', () => farm.publish({}, { 'Nats-Msg-Id': 'a' }));
  await expect.poll(() => farm.count('pool')).toBe(1);
});

async function leafOf(farm: TestFarm, remote: string) {
  const leaf = await new NatsServer(
    farm.path('leaf'),
    `jetstream { domain: edge }\nleafnodes { remotes: [{ url: "nats://${remote}" }] }`,
  ).start();
  farm.own(leaf.process);
  await leaf.process.printed(/Leafnode connection created/);
  return { leaf, flags: ['--server', leaf.url, '--js-domain', 'hub'] };
}

test('behind a leaf node, every kind of command works, with a job near max_payload', async () => {
  const port = await freePort();
  const farm = await openFarm({
    routes: poolRoutes(),
    config: `jetstream { domain: hub }\nleafnodes { listen: "127.0.0.1:${port}" }`,
  });
  const { leaf, flags } = await leafOf(farm, `127.0.0.1:${port}`);
  await farm.startRouter();
  await shellWorker(farm, 'sleep 0.5; [ $RENDER_JOB_ID = big ] || exit 65', ...flags);
  const pad = 'x'.repeat(900_000);
  expect(
    (
      await farm.submit(
        [
          { id: 'big', pad },
          { id: 'bad', pad },
        ],
        '--wait',
        ...flags,
      )
    ).stdout,
  ).toMatch(/1 of 2 jobs done/);
  for (const command of [
    'why big',
    'pause pool',
    'dlq show bad',
    'dlq replay bad',
    'cancel bad',
    'reroute pool',
    'resume pool',
    'diff',
    'status',
  ])
    expect((await farm.cli([...command.split(' '), ...flags])).code, command).toBe(0);
  expect(leaf.process.output).not.toMatch(/connection closed/i);
});

test("a leaf node that logs in as a pool's generated user can run that pool", async () => {
  const port = await freePort();
  const farm = await openFarm({
    config: `${SECURED}\njetstream { domain: hub }\nleafnodes { listen: "127.0.0.1:${port}" }`,
    client: { user: 'test', pass: 'test' },
  });
  await farm.startRouter(...loginOf('router'));
  const user = 'render-pool-render-thumbnails';
  const { flags } = await leafOf(farm, `${user}:${passwordOf(user)}@127.0.0.1:${port}`);
  await farm.publish({ id: 'a', tier: 'cpu' });
  expect(
    await farm.spawn('work', 'render-thumbnails', ...flags, '--', 'sleep', '0.5').printed(/Done with a/, 15_000),
  ).toBeTruthy();
});

test('a WebSocket URL works, also from a context of the nats CLI', async () => {
  const port = await freePort();
  const farm = await openFarm({
    routes: poolRoutes(),
    config: `websocket { listen: "127.0.0.1:${port}", no_tls: true }`,
  });
  const url = `ws://127.0.0.1:${port}`;
  await farm.startRouter('--server', url);
  await shellWorker(farm, 'sleep 0.4', '--server', url);
  mkdirSync(farm.path('nats/context'), { recursive: true });
  writeFileSync(farm.path('nats/context/farm.json'), JSON.stringify({ url, user: '', creds: '' }));
  const options = { env: { XDG_CONFIG_HOME: farm.directory }, input: '{"é":1}' };
  expect((await cli(['submit', '--wait', '--context', 'farm', '-H', 'A:é'], options)).stdout).toMatch(
    /1 of 1 job done/,
  );
  expect(await cli(['status', '--context', 'none'], options)).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/none.json is missing/),
  });
});
