import { OpenAPIHono } from '@hono/zod-openapi';
import { secureHeaders } from 'hono/secure-headers';
import type { FarmStatus } from '../observe/status.ts';
import { Api } from './api.ts';
import { Callers } from './callers.ts';
import { addDeadLetters } from './dead-letters.ts';
import { errorAnswer } from './errors.ts';
import { addFarm } from './farm.ts';
import { addJobs } from './jobs.ts';
import { type Env, ownSiteOnly } from './origin.ts';
import { PAGE_FILES } from './page-files.ts';
import { addSubmitting } from './submit.ts';
import manifest from '../../package.json' with { type: 'json' };

export interface HttpParts {
  /** Further names by which the router is reached. */
  names: string[];
  notReady(): string | undefined;
  metrics(): Promise<{ text: string; type: string }>;
  /** Undefined while the broker is out of reach. */
  status(): Promise<FarmStatus | undefined>;
}

/** A sick worker's last failure is a job's text. */
function withoutFailures(status: FarmStatus): FarmStatus {
  return {
    ...status,
    alarms: status.alarms.map((alarm) => ({ ...alarm, message: alarm.message.replace(/ The last failure: [^]*/, '') })),
    streams: status.streams.map((stream) => ({
      ...stream,
      sick: stream.sick && Object.fromEntries(Object.keys(stream.sick).map((host) => [host, ''])),
    })),
  };
}

/** These show no job, and need no login. */
function addOpenPaths(app: OpenAPIHono<Env>, parts: HttpParts): void {
  app.get('/healthz', (context) => context.text('alive\n'));
  app.get('/readyz', (context) => {
    const why = parts.notReady();
    return why === undefined ? context.text('ready\n') : context.text(`not ready: ${why}\n`, 503);
  });
  app.get('/metrics', async (context) => {
    const { text, type } = await parts.metrics();
    return context.body(text, 200, { 'Content-Type': type });
  });
  app.get('/api/status', async (context) => {
    const status = await parts.status();
    return status
      ? context.json(withoutFailures(status))
      : context.json({ error: 'The router cannot reach the broker.' }, 503);
  });
  app.doc31('/api/openapi.json', { openapi: '3.1.0', info: { title: manifest.name, version: manifest.version } });
  for (const { path, type, read } of PAGE_FILES)
    app.get(path, async (context) => context.body(await read(), 200, { 'Content-Type': type }));
}

export function createApp(parts: HttpParts, callers: Callers): OpenAPIHono<Env> {
  const app = new OpenAPIHono<Env>();
  const [none, self] = [["'none'"], ["'self'"]];
  app.use(
    secureHeaders({
      contentSecurityPolicy: {
        defaultSrc: none,
        baseUri: none,
        formAction: none,
        scriptSrc: self,
        styleSrc: self,
        connectSrc: self,
        imgSrc: ['data:'],
      },
      strictTransportSecurity: false,
      // A wall display may frame the console, which then shows only its overview.
      xFrameOptions: false,
    }),
    (context, next) => {
      context.header('Cache-Control', 'no-store');
      return next();
    },
    ownSiteOnly(parts.names),
  );
  app.onError((error, context) => errorAnswer(context, error));
  app.notFound((context) =>
    context.json({ error: 'No such path, or not with this method. See /api/openapi.json.' }, 404),
  );
  app.openAPIRegistry.registerComponent('securitySchemes', 'password', { type: 'http', scheme: 'basic' });
  app.openAPIRegistry.registerComponent('securitySchemes', 'token', { type: 'http', scheme: 'bearer' });

  addOpenPaths(app, parts);
  const api = new Api(app, callers);
  for (const add of [addSubmitting, addJobs, addDeadLetters, addFarm]) add(api);
  return app;
}
