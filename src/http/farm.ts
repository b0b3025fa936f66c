import { z } from '@hono/zod-openapi';
import { UsageError } from '../job/errors.ts';
import { rightsOf } from '../operations/as-user.ts';
import { setPaused } from '../operations/pause.ts';
import { rerouteStream } from '../operations/reroute.ts';
import { rulesLog, rulesText } from '../operations/rules.ts';
import { drainHost, listWorkers } from '../operations/workers.ts';
import { Api } from './api.ts';
import { dryRun, filterBody, whole } from './schemas.ts';

export function addFarm(api: Api): void {
  api.add(
    'get',
    '/api/me',
    { summary: 'What the broker lets this user do', gives: '{ user, mayRead, mayChange }.', isProbe: true },
    ({ broker, user }) => rightsOf(broker).then((rights) => ({ user, ...rights })),
  );

  for (const action of ['pause', 'resume'])
    api.add(
      'post',
      `/api/streams/{name}/${action}`,
      {
        summary: `${action === 'pause' ? 'Pause' : 'Resume'} a stream`,
        gives: '{ stream, paused }.',
        body: z.strictObject({}),
      },
      async ({ broker, name }) => {
        const { stream, paused } = await setPaused(broker, name, action === 'pause');
        return { stream, paused };
      },
    );

  api.add(
    'post',
    '/api/streams/{name}/reroute',
    {
      summary: "Send a stream's waiting jobs through the current rules",
      gives: 'What reroute --json gives.',
      body: filterBody,
    },
    ({ broker, name, body }) => rerouteStream(broker, name, body, { dryRun: body.dry_run }),
  );

  api.add('get', '/api/workers', { summary: 'What runs where', gives: '{ workers, drained }.' }, ({ broker }) =>
    listWorkers(broker),
  );

  for (const action of ['drain', 'undrain'])
    api.add(
      'post',
      `/api/workers/{host}/${action}`,
      {
        summary: action === 'drain' ? 'Have a host take no more jobs' : 'Give a drained host jobs again',
        gives: 'What drain --json gives.',
        body: z.strictObject({ dry_run: dryRun }),
      },
      ({ broker, name, body }) => drainHost(broker, name, action === 'drain', body.dry_run),
    );

  api.add(
    'get',
    '/api/rules',
    {
      summary: 'The history of the rules',
      gives: '{ revisions }.',
      query: z.strictObject({ limit: whole(1, 200).default(20) }),
    },
    async ({ broker, query }) => ({ revisions: await rulesLog(broker, query.limit) }),
  );

  api.add(
    'get',
    '/api/rules/{revision}',
    { summary: "A revision's routes.yaml", gives: '{ number, text }.' },
    ({ broker, name }) => {
      if (!/^\d{1,9}$/.test(name)) throw new UsageError('--revision is a whole number.');
      return rulesText(broker, Number(name));
    },
  );
}
