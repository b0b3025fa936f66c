import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { nkeys } from '@nats-io/transport-node';
import { describe, expect, onTestFinished, test } from 'vitest';
import { makeCertificates } from '../support/access.ts';
import { RouterProcess } from '../support/farm.ts';
import { scratchDirectory } from '../support/fixture.ts';
import { NatsServer } from '../support/nats-server.ts';
import { CLI, cli } from '../support/process.ts';
import { library } from '../support/workers.ts';

const SECRET = 'hunter2@:/x';

function signed(issuer: ReturnType<typeof nkeys.createUser>, subject: string, nats: object) {
  const encode = (value: object) => Buffer.from(JSON.stringify(value)).toString('base64url');
  const content = `${encode({ typ: 'JWT', alg: 'ed25519-nkey' })}.${encode({ iat: 1, iss: issuer.getPublicKey(), sub: subject, nats: { ...nats, version: 2 } })}`;
  return `${content}.${Buffer.from(issuer.sign(Buffer.from(content))).toString('base64url')}`;
}

function saved(folder: string, name: string, content: string | Uint8Array) {
  writeFileSync(join(folder, name), content);
  return join(folder, name);
}

function withCredentials(folder: string) {
  const [operator, system, account, user] = [
    nkeys.createOperator(),
    nkeys.createAccount(),
    nkeys.createAccount(),
    nkeys.createUser(),
  ];
  const unlimited = { subs: -1, data: -1, payload: -1 };
  const limits = { ...unlimited, conn: -1, imports: -1, exports: -1, wildcards: true };
  const preload = (key: typeof account, more: object) =>
    `${key.getPublicKey()}: "${signed(operator, key.getPublicKey(), { type: 'account', limits: { ...limits, ...more } })}"`;
  const block = (label: string, text: string) => `-----BEGIN ${label}-----\n${text}\n------END ${label}------\n`;
  const creds =
    block('NATS USER JWT', signed(account, user.getPublicKey(), { type: 'user', ...unlimited })) +
    block('USER NKEY SEED', Buffer.from(user.getSeed()).toString());
  return {
    config: `operator: "${signed(operator, operator.getPublicKey(), { type: 'operator' })}"\nsystem_account: ${system.getPublicKey()}\nresolver: MEMORY
      resolver_preload { ${preload(system, {})}, ${preload(account, { mem_storage: -1, disk_storage: -1, streams: -1, consumer: -1 })} }`,
    options: { creds: saved(folder, 'user.creds', creds) },
  };
}

const PASSWORD_CONFIG = `authorization { user: ana, password: "${SECRET}" }`;

const WAYS: Record<string, (folder: string) => { config: string; options?: Record<string, string>; login?: string }> = {
  'user and password': () => ({ config: PASSWORD_CONFIG, options: { user: 'ana', password: SECRET } }),
  'a password in the URL': () => ({ config: PASSWORD_CONFIG, login: `ana:${encodeURIComponent(SECRET)}@` }),
  'a token': () => ({ config: `authorization { token: "${SECRET}" }`, options: { token: SECRET } }),
  'an NKey': (folder) => {
    const user = nkeys.createUser();
    return {
      config: `authorization { users: [{ nkey: ${user.getPublicKey()} }] }`,
      options: { nkey: saved(folder, 'user.nk', `${Buffer.from(user.getSeed()).toString()}\r\n`) },
    };
  },
  'a credentials file': withCredentials,
  'a private CA and a client certificate': (folder) => {
    const { ca, cert, key } = makeCertificates(folder);
    return {
      config: `tls { cert_file: "${cert}", key_file: "${key}", ca_file: "${ca}", verify: true }`,
      options: { tlsca: ca, tlscert: cert, tlskey: key },
    };
  },
};

describe.each(Object.keys(WAYS))('with %s', (way) => {
  test('the router, the commands and the library get in, strangers do not, and no secret shows', async () => {
    const folder = scratchDirectory();
    const { config, options = {}, login = '' } = WAYS[way](folder);
    const broker = await new NatsServer(folder, config).start();
    const server = broker.url.replace('//', `//${login}`);
    const flags = ['--server', server, ...Object.entries(options).flatMap(([name, value]) => [`--${name}`, value])];
    const router = new RouterProcess(process.execPath, [CLI, 'serve', '--http', '127.0.0.1:0', ...flags]);
    onTestFinished(async () => {
      await Promise.all([router.stop(), broker.process.stop()]);
    });
    await router.ready();

    const worker = await library.createWorker({ server, ...options, stream: 'render-thumbnails', handler() {} });
    const submitter = await library.createSubmitter({ server, ...options });
    expect(await submitter.wait([await submitter.submit({ tier: 'cpu' })])).toMatchObject([{ outcome: 'done' }]);
    const commands = [
      await cli(['submit', '--wait', ...flags], { input: '{"tier":"cpu","frame":2}' }),
      await cli(['status', ...flags]),
    ];
    expect(commands.map(({ code }) => code)).toEqual([0, 0]);
    await Promise.all([worker.close(), submitter.close()]);

    const wrong = broker.url.replace('//', '//ana:hunter2-wrong@');
    const refused = [
      await cli(['status', '--server', wrong]),
      await cli(['serve', '--http', '127.0.0.1:0', '--server', wrong]),
    ];
    for (const stranger of refused)
      expect(stranger).toMatchObject({ code: 3, stderr: expect.stringContaining('did not let this client in') });
    const pages = await Promise.all(
      ['/api/status', '/metrics', '/readyz'].map(async (path) => (await router.get(path)).text),
    );
    expect([router.output, ...pages, ...[...commands, ...refused].map(({ output }) => output)].join()).not.toContain(
      'hunter2',
    );
  });
});

test.each([
  ['--server', 'nats://ana:hunter2/x@127.0.0.1:1'],
  ['--server', 'nats://ana:1,hunter2@127.0.0.1:1/x'],
  ['--server', 'nats://ana:hunter2%@127.0.0.1:1'],
  ['--server', 'nats://hunter2@127.0.0.1:1'],
  ['--server', '127.0.0.1:1', '--nkey', 'SUhunter2'],
  ['--server', '127.0.0.1:1', '--pasword=hunter2'],
])('a mistake in %s %s does not show the secret', async (...flags) => {
  const { code, output } = await cli(['status', ...flags]);
  expect([code > 1, output]).toEqual([true, expect.not.stringContaining('hunter2')]);
});
