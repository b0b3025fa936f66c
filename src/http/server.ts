import { once } from 'node:events';
import { createServer } from 'node:http';
import { getRequestListener } from '@hono/node-server';
import { Hono } from 'hono';
import { secureHeaders } from 'hono/secure-headers';
import { FarmError, messageOf } from '../job/errors.ts';
import type { Metrics } from '../observe/metrics.ts';
import { PAGE_FILES } from './page-files.ts';
import type { Router } from '../service/router.ts';

export interface HttpParts {
  metrics: Metrics;
  notReady(): string | undefined;
  /** Undefined until the broker is reached. */
  router(): Router | undefined;
}

export interface Address {
  host: string;
  port: number;
}

function routes(parts: HttpParts): Hono {
  const app = new Hono();
  const self = ["'self'"];
  app.use(
    secureHeaders({
      contentSecurityPolicy: {
        defaultSrc: ["'none'"],
        scriptSrc: self,
        styleSrc: self,
        connectSrc: self,
        imgSrc: ['data:'],
      },
      strictTransportSecurity: false,
      // A wall display may frame the page.
      xFrameOptions: false,
    }),
  );
  app.get('/healthz', (context) => context.text('alive\n'));
  app.get('/readyz', (context) => {
    const why = parts.notReady();
    return why === undefined ? context.text('ready\n') : context.text(`not ready: ${why}\n`, 503);
  });
  app.get('/metrics', async (context) =>
    context.body(await parts.metrics.text(parts.router()?.lastSample()), 200, {
      'Content-Type': parts.metrics.contentType,
    }),
  );
  app.get('/api/status', async (context) => {
    const status = await parts
      .router()
      ?.status()
      .catch(() => undefined);
    context.header('Cache-Control', 'no-store');
    return status ? context.json(status) : context.json({ error: 'The router cannot reach the broker.' }, 503);
  });
  for (const { path, type, read } of PAGE_FILES)
    app.get(path, async (context) => context.body(await read(), 200, { 'Content-Type': type }));
  return app;
}

export async function startHttp({ host, port }: Address, parts: HttpParts): Promise<{ url: string; stop(): void }> {
  const listener = getRequestListener(routes(parts).fetch);
  const server = createServer((request, response) => void listener(request, response)).listen(port, host);
  await once(server, 'listening').catch((error: unknown) => {
    throw new FarmError(
      `Cannot serve HTTP on ${host}:${port} (${messageOf(error)}). Choose another address with --http.`,
    );
  });
  const bound = server.address();
  return {
    url: `http://${host.includes(':') ? `[${host}]` : host}:${typeof bound === 'object' ? bound?.port : port}`,
    stop() {
      server.close();
      server.closeAllConnections();
    },
  };
}
