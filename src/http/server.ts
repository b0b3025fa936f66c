import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import { getRequestListener } from '@hono/node-server';
import { FarmError, messageOf } from '../job/errors.ts';
import type { BrokerOptions } from '../nats/options.ts';
import { type Address, addressText } from '../system/address.ts';
import { createApp, type HttpParts } from './app.ts';
import { Callers } from './callers.ts';

export interface HttpOptions extends Address {
  /** With these, in PEM, it serves HTTPS. */
  tls?: { cert: Buffer; key: Buffer };
}

/** `broker` is how the router itself reaches it. */
export async function startHttp(
  { host, port, tls }: HttpOptions,
  broker: BrokerOptions,
  parts: HttpParts,
): Promise<{ url: string; stop(): void }> {
  const callers = new Callers(broker);
  const listener = getRequestListener(createApp(parts, callers).fetch);
  const handle: RequestListener = (request, response) => void listener(request, response);
  const server = (tls ? createSecureServer(tls, handle) : createServer(handle)).listen(port, host);
  await once(server, 'listening').catch((error: unknown) => {
    throw new FarmError(
      `Cannot serve HTTP on ${host}:${port} (${messageOf(error)}). Choose another address with --http.`,
    );
  });
  const bound = server.address();
  return {
    url: `${tls ? 'https' : 'http'}://${addressText({ host, port: typeof bound === 'object' && bound ? bound.port : port })}`,
    stop() {
      server.close();
      server.closeAllConnections();
      callers.closeAll();
    },
  };
}
