import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { owned, scratchDirectory } from './fixture.ts';
import { freePort, Process, run, until } from './process.ts';

/** A real API server on loopback, with no node. Returns its `kubectl`, which fails on any warning. */
export async function startApiServer() {
  const [folder, token] = [scratchDirectory(), randomUUID()];
  const [port, store, peer] = [
    await freePort(),
    `http://127.0.0.1:${await freePort()}`,
    `http://127.0.0.1:${await freePort()}`,
  ];
  const [key, tokens] = [join(folder, 'key.pem'), join(folder, 'tokens.csv')];
  writeFileSync(
    key,
    generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey.export({ type: 'pkcs1', format: 'pem' }),
  );
  writeFileSync(tokens, `${token},tester,tester,system:masters\n`);
  const flags = (settings: Record<string, unknown>) =>
    Object.entries(settings).map(([name, value]) => `--${name}=${String(value)}`);

  owned(
    new Process(
      'etcd',
      flags({
        'data-dir': join(folder, 'etcd'),
        'listen-client-urls': store,
        'advertise-client-urls': store,
        'listen-peer-urls': peer,
      }),
    ),
  );
  owned(
    new Process(
      'kube-apiserver',
      flags({
        'etcd-servers': store,
        'cert-dir': folder,
        'secure-port': port,
        'bind-address': '127.0.0.1',
        'advertise-address': '127.0.0.1',
        'endpoint-reconciler-type': 'none',
        'token-auth-file': tokens,
        'service-account-issuer': 'https://127.0.0.1',
        'service-account-key-file': key,
        'service-account-signing-key-file': key,
      }),
    ),
  );
  const access = flags({
    server: `https://127.0.0.1:${port}`,
    token,
    'certificate-authority': join(folder, 'apiserver.crt'),
    'cache-dir': folder,
    kubeconfig: '/dev/null',
  });
  const kubectl = async (command: string, input = '') => {
    const result = await run('kubectl', [...access, '--warnings-as-errors', ...command.split(' ')], { input });
    if (result.code !== 0) throw new Error(result.output);
    return result;
  };
  await until('the API server', () => kubectl('get --raw /readyz'), 90_000);
  return kubectl;
}
