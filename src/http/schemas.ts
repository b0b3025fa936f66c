import { z } from '@hono/zod-openapi';
import { readDuration } from '../config/units.ts';
import { REASONS } from '../job/reasons.ts';
import { JOB_STATES } from '../job/record.ts';

export const LIMITS = { submitBytes: 16 * 1024 * 1024, submitJobs: 50_000, bodyBytes: 1024 * 1024, waitMs: 300_000 };

const text = z.string().max(20_000);
const oneOrMore = (description: string) =>
  z
    .union([text, z.array(text).max(500)])
    .optional()
    .describe(description);

export const flag = z.stringbool().optional();
export const whole = (least: number, most: number) => z.coerce.number().int().min(least).max(most);
export const dryRun = z.boolean().optional().describe('Count, and change nothing.');

const filter = {
  where: text.optional().describe("A selector, such as shot = 'sh010'."),
  state: oneOrMore(`Among ${JOB_STATES.join(', ')}.`),
  stream: oneOrMore('As routes.yaml names it.'),
  reason: oneOrMore(`Among ${REASONS.join(', ')}.`),
  since: text.optional().describe('A duration such as 2h, or a time.'),
};

export const filterQuery = z.strictObject({
  ...filter,
  ids: oneOrMore('One job id; may be repeated.').transform((ids) => (ids === undefined ? undefined : [ids].flat())),
});

/** Strict, since a misspelt key would widen the selection. */
export const filterBody = z.strictObject({
  ...filter,
  ids: z.array(text).max(10_000).optional(),
  all: z.boolean().optional().describe('Says that no filter is meant.'),
  dry_run: dryRun,
});

export const waitTime = z
  .string()
  .transform((given) => readDuration(given) ?? NaN)
  .refine((ms) => ms <= LIMITS.waitMs, 'Give a duration of up to 5m, such as 30s.');

export const failure = z.object({ error: z.string(), field: z.string().optional() }).openapi('Error');
