import { z } from '@hono/zod-openapi';
import { groupLetters } from '../operations/dead-letters/list.ts';
import { purgeLetters } from '../operations/dead-letters/purge.ts';
import { replayDeadLetters } from '../operations/dead-letters/replay.ts';
import { openLetters } from '../operations/dead-letters/select.ts';
import { showLetter, shownLetter } from '../operations/dead-letters/show.ts';
import { requireSelection } from '../operations/selection.ts';
import { Api } from './api.ts';
import { filterBody, filterQuery, whole } from './schemas.ts';

const replay = filterBody.extend({
  set: z
    .record(z.string(), z.union([z.string(), z.number(), z.boolean()]))
    .default({})
    .describe('New values by field.'),
  rate: z.int().min(1).optional().describe('Most jobs a second.'),
});
const FORECASTS_SHOWN = 1000;

export function addDeadLetters(api: Api): void {
  api.add(
    'get',
    '/api/dead-letters',
    {
      summary: 'Group the dead letters by reason and cause',
      gives: 'What dlq list --json gives.',
      query: filterQuery.extend({ limit: whole(0, 1000).default(10) }),
    },
    async ({ broker, query }) => groupLetters((await openLetters(broker, query)).select(), query.limit),
  );

  api.add(
    'get',
    '/api/dead-letters/{id}',
    { summary: 'One dead letter, whole', gives: 'What dlq show --json gives.' },
    async ({ broker, name }) => shownLetter(await showLetter(broker, name)),
  );

  api.add(
    'post',
    '/api/dead-letters/replay',
    { summary: 'Submit dead letters again', gives: 'What dlq replay --json gives.', body: replay },
    async ({ broker, body }) => {
      if (!body.dry_run) requireSelection(body);
      const set = Object.entries(body.set).map(([field, value]): [string, string] => [field, String(value)]);
      const result = await replayDeadLetters(broker, await openLetters(broker, body), {
        set,
        rate: body.rate,
        dryRun: body.dry_run,
      });
      return { ...result, jobs: result.jobs?.slice(0, FORECASTS_SHOWN) };
    },
  );

  api.add(
    'post',
    '/api/dead-letters/purge',
    { summary: 'Delete dead letters for good', gives: '{ purged }.', body: filterBody },
    async ({ broker, body }) => {
      requireSelection(body);
      return { purged: await purgeLetters(broker, await openLetters(broker, body), body.dry_run) };
    },
  );
}
