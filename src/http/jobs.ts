import { z } from '@hono/zod-openapi';
import { PRIORITIES } from '../job/priority.ts';
import { control } from '../operations/control.ts';
import { groupJobs, pageOfJobs } from '../operations/jobs.ts';
import { logOf } from '../operations/logs.ts';
import { why, whyOnceEnded } from '../operations/why.ts';
import { JOBS_A_QUESTION } from '../records/questions.ts';
import { Api } from './api.ts';
import { filterBody, filterQuery, waitTime, whole } from './schemas.ts';

const CONTROLS = {
  cancel: 'Remove waiting jobs, and stop running ones',
  hold: 'Keep jobs from starting',
  release: 'End a hold',
  retry: 'Run ended jobs again',
} as const;
const TOTALS = 'The totals: matched, changed, unchanged, ended, running, skipped, and the unknown ids.';

const listing = filterQuery.extend({
  group_by: z.string().optional().describe('Names with commas between.'),
  limit: whole(1, JOBS_A_QUESTION).default(100),
  cursor: z
    .string()
    .regex(/^\d+-\d+$/, 'Give the "next" of the page before.')
    .optional(),
});

export function addJobs(api: Api): void {
  api.add(
    'get',
    '/api/jobs',
    {
      summary: 'List jobs, newest first, or group them',
      gives: '{ jobs, next }, or with group_by { groups }.',
      query: listing,
    },
    async ({ broker, query: { group_by: by, limit, cursor, ...selection } }) =>
      by === undefined
        ? pageOfJobs(broker, selection, limit, cursor)
        : { groups: await groupJobs(broker, selection, by) },
  );

  const waiting = z.strictObject({
    wait: waitTime.optional().describe('Hold the answer until the job ends, for up to this long.'),
  });
  api.add(
    'get',
    '/api/jobs/{id}',
    { summary: "One job's record", gives: 'What why --json gives.', query: waiting },
    async ({ broker, name, query: { wait }, context }) => {
      const story = await (wait
        ? whyOnceEnded(broker, name, AbortSignal.any([AbortSignal.timeout(wait), context.req.raw.signal]))
        : why(broker, name));
      if (story.state === 'unknown') context.status(404);
      return story.state === 'unknown' ? { ...story, error: story.detail } : story;
    },
  );

  api.add(
    'get',
    '/api/jobs/{id}/logs',
    {
      summary: "The end of a job's output",
      gives: '{ id, state, attempt, text }.',
      query: z.strictObject({ attempt: whole(1, 1e6).optional() }),
    },
    ({ broker, name, query }) => logOf(broker, name, query.attempt),
  );

  for (const [action, summary] of Object.entries(CONTROLS) as [keyof typeof CONTROLS, string][])
    api.add('post', `/api/jobs/${action}`, { summary, gives: TOTALS, body: filterBody }, ({ broker, body }) =>
      control(broker, { action }, body, { dryRun: body.dry_run }),
    );

  const to = z.string().trim().toLowerCase().pipe(z.enum(PRIORITIES)).describe('high, normal or low.');
  api.add(
    'post',
    '/api/jobs/priority',
    { summary: "Change open jobs' priority", gives: TOTALS, body: filterBody.extend({ to }) },
    ({ broker, body }) => control(broker, { action: 'priority', to: body.to }, body, { dryRun: body.dry_run }),
  );
}
