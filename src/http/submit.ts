import { z } from '@hono/zod-openapi';
import { HTTPException } from 'hono/http-exception';
import { messageOf, UsageError } from '../job/errors.ts';
import { PermissionError } from '../nats/errors.ts';
import { JobRefusedError, type Placement } from '../submit/draft.ts';
import { type InputJob, jobsOfInput } from '../submit/input.ts';
import { resultFacts } from '../submit/receipt.ts';
import { grouped } from '../text/text.ts';
import { Api, bodyBytes } from './api.ts';
import { flag, LIMITS } from './schemas.ts';

const TRACING = ['traceparent', 'tracestate'];

function jobsOfRequest(bytes: Buffer): InputJob[] {
  try {
    return jobsOfInput(bytes, 'The body', {})
      .take(LIMITS.submitJobs + 1)
      .toArray();
  } catch (error) {
    throw new UsageError(messageOf(error));
  }
}

export function addSubmitting(api: Api): void {
  const shape = {
    summary: `Submit one job, a JSON array or JSON Lines: up to ${grouped(LIMITS.submitJobs)} jobs and 16 MiB`,
    gives: 'A receipt for each job. The status is 422 if any is refused, and 503 if any is not confirmed.',
    role: 'submitter' as const,
    query: z.strictObject({ tier: z.string().optional(), priority: z.string().optional(), again: flag, dry_run: flag }),
    raw: {
      headers: z.object({ 'Idempotency-Key': z.string().optional() }),
      body: { required: true, content: { 'application/json': { schema: {} }, 'application/x-ndjson': { schema: {} } } },
    },
  };
  api.add('post', '/api/jobs', shape, async ({ context, submitter, query: { dry_run: isDryRun, ...given } }) => {
    const jobs = jobsOfRequest(await bodyBytes(context, LIMITS.submitBytes));
    if (jobs.length > LIMITS.submitJobs)
      throw new HTTPException(413, { message: `The body has over ${grouped(LIMITS.submitJobs)} jobs. Split it.` });
    const headers = Object.fromEntries(Object.entries(context.req.header()).filter(([name]) => TRACING.includes(name)));
    const results: (Placement | Error)[] = [];
    await submitter()[isDryRun ? 'checkEach' : 'submitEach'](
      jobs.map(({ body }) => body),
      { ...given, headers, key: context.req.header('idempotency-key') },
      (some: (Placement | Error)[]) => void results.push(...some),
    );
    const failures = results.filter((result) => result instanceof Error);
    const ofTheRequest = failures.find((error) => error instanceof UsageError || error instanceof PermissionError);
    if (ofTheRequest) throw ofTheRequest;
    if (failures.length > 0) context.status(failures.every((error) => error instanceof JobRefusedError) ? 422 : 503);
    return results.map((result, index) => ({ line: jobs[index]?.line, ...resultFacts(result) }));
  });
}
