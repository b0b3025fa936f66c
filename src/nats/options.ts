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
} as const;

export const BROKER_OPTIONS = [...Object.keys(OPTION_VARIABLES), 'tlsfirst'];

/** Only the broker options among `given`, completed from the environment. */
export function withEnvironment(given: BrokerOptions): BrokerOptions {
  const options: BrokerOptions = { tlsfirst: given.tlsfirst };
  for (const [key, variable] of Object.entries(OPTION_VARIABLES) as [keyof typeof OPTION_VARIABLES, string][]) {
    options[key] = given[key] ?? (process.env[variable] || undefined);
  }
  return options;
}
