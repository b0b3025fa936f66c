import { readFileSync } from 'node:fs';
import { type ConnectionOptions, credsAuthenticator, nkeyAuthenticator } from '@nats-io/transport-node';
import { UsageError } from '../job/errors.ts';
import { type BrokerOptions, DEFAULT_SERVER } from './options.ts';

const isWebSocket = ({ protocol }: URL): boolean => protocol === 'ws:' || protocol === 'wss:';

function parseServer(text: string): URL {
  const url = URL.parse(text.includes('://') ? text : `nats://${text}`);
  // The text may hold a password, so no message repeats it.
  if (
    !url?.hostname ||
    !(isWebSocket(url) || (/^(?:nats|tls):$/.test(url.protocol) && url.pathname.length <= 1)) ||
    url.search ||
    url.hash
  ) {
    throw new UsageError(
      'The server is not a URL such as nats://host:4222. Percent-encode "/", "?", "#" and "," in a password.',
    );
  }
  return url;
}

function unescaped(text: string | undefined): string | undefined {
  try {
    return text ? decodeURIComponent(text) : undefined;
  } catch {
    throw new UsageError('The server URL has a stray "%". Write it as %25.');
  }
}

export function readSecretFile(kind: string, path: string): Buffer {
  try {
    return readFileSync(path);
  } catch {
    // People paste the secret itself where its path belongs.
    throw new UsageError(`Cannot read the ${kind} file. Give the path of a readable file.`);
  }
}

/** The client's options. `servers` holds no secret, so it can be shown. */
export function accessOptions(options: BrokerOptions): ConnectionOptions & { servers: string[] } {
  const urls = (options.server ?? DEFAULT_SERVER).split(',').map((text) => parseServer(text.trim()));
  const login = urls.find((url) => url.username);
  const user = options.user ?? unescaped(login?.username);
  const pass = options.password ?? unescaped(login?.password);
  const { creds, nkey, tlsca, tlscert, tlskey, tlsfirst } = options;
  const pem = (kind: string, path?: string): string | undefined => path && readSecretFile(kind, path).toString();
  const wantsTls = tlsca || tlscert || tlsfirst || urls.some((url) => url.protocol === 'tls:');
  const seed = (path: string): Buffer =>
    Buffer.from(/^SU\w+/m.exec(readSecretFile('NKey', path).toString())?.[0] ?? '');
  if (urls.some(isWebSocket) && !urls.every(isWebSocket))
    throw new UsageError('Give WebSocket URLs or others, and not both.');
  if (urls.some(isWebSocket) && wantsTls)
    throw new UsageError(
      'A WebSocket takes no TLS option. Use a wss:// URL, and name a private CA in NODE_EXTRA_CA_CERTS.',
    );
  // The client would take a missing port for 443, also with ws://.
  const webSocket = ({ protocol, hostname, port, pathname }: URL): string =>
    `${protocol}//${hostname}:${port || (protocol === 'ws:' ? 80 : 443)}${pathname}`;
  return {
    servers: urls.map((url) => (isWebSocket(url) ? webSocket(url) : `${url.hostname}:${url.port || 4222}`)),
    // As in the nats CLI, a user with no password is a token.
    ...(pass === undefined ? { token: options.token ?? user } : { user, pass }),
    ...(creds && { authenticator: credsAuthenticator(readSecretFile('credentials', creds)) }),
    ...(nkey && { authenticator: nkeyAuthenticator(seed(nkey)) }),
    ...(wantsTls && {
      tls: {
        ca: pem('CA', tlsca),
        cert: pem('certificate', tlscert),
        key: pem('key', tlskey),
        handshakeFirst: tlsfirst,
      },
    }),
  };
}
