import { readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { UsageError } from '../job/errors.ts';
import { decodeText } from '../text/text.ts';

export const DEFAULT_SERVER = 'nats://127.0.0.1:4222';

/** How to reach a farm. Each option defaults to its environment variable, named as in the `nats` CLI. */
export interface BrokerOptions {
  /** One URL, or several separated by commas. `NATS_URL` */
  server?: string;
  /** `RENDER_NAMESPACE` */
  namespace?: string;
  /** `NATS_USER` */
  user?: string;
  /** `NATS_PASSWORD` */
  password?: string;
  /** `NATS_TOKEN` */
  token?: string;
  /** Path of an NKey seed file. `NATS_NKEY` */
  nkey?: string;
  /** Path of a credentials file. `NATS_CREDS` */
  creds?: string;
  /** Path of the CA certificates to trust. `NATS_CA` */
  tlsca?: string;
  /** Path of the client certificate. `NATS_CERT` */
  tlscert?: string;
  /** Path of its key. `NATS_KEY` */
  tlskey?: string;
  /** The JetStream domain of the farm's broker, for a client behind a leaf node. `NATS_JS_DOMAIN` */
  jsDomain?: string;
  /** A context of the `nats` CLI, which gives the options that are not set otherwise. `NATS_CONTEXT` */
  context?: string;
  /** Shake hands before the server's greeting. */
  tlsfirst?: boolean;
}

export const OPTION_VARIABLES = {
  server: 'NATS_URL',
  namespace: 'RENDER_NAMESPACE',
  user: 'NATS_USER',
  password: 'NATS_PASSWORD',
  token: 'NATS_TOKEN',
  nkey: 'NATS_NKEY',
  creds: 'NATS_CREDS',
  tlsca: 'NATS_CA',
  tlscert: 'NATS_CERT',
  tlskey: 'NATS_KEY',
  jsDomain: 'NATS_JS_DOMAIN',
  context: 'NATS_CONTEXT',
} as const;

export const BROKER_OPTIONS = [...Object.keys(OPTION_VARIABLES), 'tlsfirst'];

/** A context's keys. Those of files may start with `~`. */
const CONTEXT_KEYS = {
  server: 'url',
  user: 'user',
  password: 'password',
  token: 'token',
  jsDomain: 'jetstream_domain',
} as const;
const CONTEXT_FILES = { nkey: 'nkey', creds: 'creds', tlsca: 'ca', tlscert: 'cert', tlskey: 'key' } as const;

function withContext(options: BrokerOptions, name: string): BrokerOptions {
  const folder = join(process.env.XDG_CONFIG_HOME || join(homedir(), '.config'), 'nats', 'context');
  const file = name.endsWith('.json') ? name : join(folder, `${name}.json`);
  let context: Record<string, unknown>;
  try {
    context = { ...(JSON.parse(decodeText(readFileSync(file)) ?? '') as object) };
  } catch {
    // The parser's message would quote the file, secrets included.
    throw new UsageError(`The context ${file} is missing, or is not JSON. "nats context ls" lists those there are.`);
  }
  const completed = { ...options, context: undefined, tlsfirst: options.tlsfirst ?? context.tls_first === true };
  for (const [option, key] of Object.entries({ ...CONTEXT_KEYS, ...CONTEXT_FILES })) {
    const value = context[key];
    if (typeof value !== 'string' || value === '') continue;
    completed[option as keyof typeof CONTEXT_KEYS] ??=
      option in CONTEXT_FILES ? value.replace(/^~(?=\/)/, () => homedir()) : value;
  }
  return completed;
}

/** Only the broker options among `given`, completed from the environment. */
export function withEnvironment(given: BrokerOptions): BrokerOptions {
  const options: BrokerOptions = { tlsfirst: given.tlsfirst };
  for (const [key, variable] of Object.entries(OPTION_VARIABLES) as [keyof typeof OPTION_VARIABLES, string][]) {
    options[key] = given[key] ?? (process.env[variable] || undefined);
  }
  return options.context === undefined ? options : withContext(options, options.context);
}
