import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

export const [USERS, ACCOUNTS] = ['users', 'accounts'].map((name) =>
  readFileSync(`deploy/generated/permissions/${name}.conf`, 'utf8'),
);

export const passwordOf = (user: string) => `s3cret-${user}`;

/** The environment that gives every generated user its password. */
export const PASSWORDS = Object.fromEntries(
  [...(USERS + ACCOUNTS).matchAll(/user: "(.+)"\s+password: \$(\w+)/g)].map(([, user, name]) => [
    name,
    passwordOf(user),
  ]),
);

/** The generated set-up, with one more user in the farm's account for the test itself. */
export const SECURED =
  `accounts {\nRENDER {\njetstream: enabled\n${USERS.replace('users: [', 'users: [{ user: test, password: test }')}}\n${ACCOUNTS}}`.replace(
    /\$(\w+_PASSWORD)/g,
    (_, name) => `"${PASSWORDS[name]}"`,
  );

export const loginOf = (role: string) => ['--user', `render-${role}`, '--password', passwordOf(`render-${role}`)];

/** A private CA, and a certificate for loopback that serves as a server's or a client's. */
export function makeCertificates(folder: string) {
  mkdirSync(folder, { recursive: true });
  const openssl = (command: string) => execFileSync('openssl', command.split(' '), { cwd: folder, stdio: 'ignore' });
  const newKey = '-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes';
  writeFileSync(
    join(folder, 'extensions'),
    'subjectAltName=IP:127.0.0.1,DNS:localhost\nextendedKeyUsage=serverAuth,clientAuth\n',
  );
  openssl(`req -x509 ${newKey} -subj /CN=farm-ca -days 2 -keyout ca.key -out ca.crt`);
  openssl(`req ${newKey} -subj /CN=node -keyout node.key -out node.csr`);
  openssl('x509 -req -in node.csr -CA ca.crt -CAkey ca.key -CAcreateserial -days 2 -extfile extensions -out node.crt');
  return { ca: join(folder, 'ca.crt'), cert: join(folder, 'node.crt'), key: join(folder, 'node.key') };
}
