import * as z from 'zod';
import { DEFAULT_NAMESPACE, NAME_PATTERN } from '../job/names.ts';
import { didYouMean } from '../text/suggest.ts';
import { duration as showDuration, listOf, parseDecimal, quote } from '../text/text.ts';
import { readDuration, readSize } from './units.ts';

// A file is checked once, so generating a parser for it would cost more than it saves.
z.config({ jitless: true });

const LONGEST_DURATION_MS = 10 * 365 * 86_400_000;

/** Unknown keys are refused, each with the key that was probably meant. */
function mapping<Shape extends z.ZodRawShape>(shape: Shape) {
  const keys = Object.keys(shape);
  const hint = (key: string): string => didYouMean(key, keys) || ` Keys here: ${listOf(keys)}.`;
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === 'unrecognized_keys'
        ? issue.keys.map((key) => `The key ${quote(key)} is not known.${hint(key)}`).join('\n')
        : undefined,
  });
}

/** A key with nothing after it, such as `render-print:`, has every default. */
const orEmpty = <Schema extends z.ZodType>(schema: Schema, empty: unknown = {}) =>
  z.preprocess((value) => value ?? empty, schema);

const text = z.preprocess((value) => (typeof value === 'number' ? String(value) : value), z.string().trim().min(1));

const quotedOrNot = (schema: z.ZodNumber) =>
  z.preprocess((value) => (typeof value === 'string' ? (parseDecimal(value.trim()) ?? value) : value), schema);

const whole = (least: number, most: number) => quotedOrNot(z.number().int().min(least).max(most));

const oneOrMore = z
  .union([z.string(), z.number(), z.array(text).min(1)], { error: 'Write one name, or a list of them.' })
  .transform((value) => (Array.isArray(value) ? value : [String(value).trim()]));

function measure(
  read: (text: string) => number | undefined,
  examples: string,
  check: (value: number) => string | false,
) {
  const mend = (input: unknown): string => `${quote(input)} needs a number and a unit, as in ${examples}.`;
  return z.string({ error: (issue) => mend(issue.input) }).transform((input, context) => {
    const value = read(input);
    const problem = value === undefined ? mend(input) : check(value);
    if (problem) context.addIssue(problem);
    return value ?? 0;
  });
}

const duration = (leastMs: number) =>
  measure(
    readDuration,
    '30s, 5m, 1h30m or 7d',
    (ms) => (ms < leastMs || ms > LONGEST_DURATION_MS) && `Choose from ${showDuration(leastMs / 1000)} to ten years.`,
  );

const size = measure(readSize, '500MB or 4GiB', (bytes) => bytes < 10_000 && 'Choose at least 10KB.');

export const fieldSchema = orEmpty(
  mapping({
    type: z
      .preprocess(
        (value) => (typeof value === 'string' ? value.trim().toLowerCase() : value),
        z.enum(['string', 'number', 'boolean', 'list']),
      )
      .optional()
      .describe('How the value is read. Required, except for tier, priority and id.'),
    from: oneOrMore.optional().describe('header.<name>, body.a.b.0 or body/a/b. The first that is present counts.'),
    default: z.unknown().optional().describe('The value of a job that has none.'),
  }),
);

export const streamSchema = orEmpty(
  mapping({
    requires: orEmpty(z.record(z.string(), quotedOrNot(z.number().min(0))))
      .prefault({})
      .describe('Least amounts that a worker must have.'),
    timeout: duration(100).prefault('1h').describe('Longest run of one attempt.'),
    lease: duration(500).prefault('30s').describe("How soon a dead worker's job returns."),
    attempts: whole(1, 1000).prefault(3).describe('Runs before the dead-letter stream.'),
    retry_delay: duration(0).prefault('10s').describe('First delay, then doubled, with jitter.'),
    ttl: duration(100).optional().describe('A job still waiting this long is dead-lettered as expired.'),
    fair_by: text.optional().describe('A declared field, such as user. Within a priority, its values take turns.'),
    promote_after: duration(1000).optional().describe('A job that has waited this long at a priority rises by one.'),
    alarms: orEmpty(
      mapping({
        depth: whole(0, 1e12).prefault(1000).describe('Most jobs that may wait.'),
        oldest: duration(100).prefault('1h').describe('Longest that a job may wait.'),
        'no-workers': duration(0).prefault('10s').describe('Longest that jobs may wait with no worker.'),
      }),
    ).prefault({}),
  }),
);

export const routeSchema = mapping({
  name: text.describe('Shown in Render-Route, metrics and explanations.'),
  tier: oneOrMore.optional().describe('One tier or a list. Without it, every tier.'),
  when: z.unknown().optional().describe('A JMS selector, or a JsonLogic object.'),
  to: text.optional().describe('The stream that gets the job.'),
  reject: text.optional().describe('Dead-letter the job with this message.'),
});

export const testSchema = mapping({
  name: text.optional(),
  job: z.unknown().describe("The job's body."),
  headers: z.record(z.string(), z.union([z.string(), z.number(), z.boolean()])).optional(),
  expect: text.describe("A stream's name or a dead-letter reason."),
});

export const NAME_RULE = 'Use up to 64 letters, digits, "-" and "_", starting with a letter or digit.';

export const settingsSchema = z.object({
  priority_scale: whole(1, 1e9).prefault(9).describe('A numeric priority runs from 0 to this.'),
  stream_replicas: whole(1, 5).prefault(1).describe('JetStream replicas of everything provisioned.'),
  history: duration(1000).prefault('24h').describe('How long routed jobs stay available to why and diff.'),
  history_size: size.prefault('2GiB').describe('Routed jobs are also trimmed to this size.'),
  duplicate_window: duration(1000).prefault('1h').describe('How long the broker remembers message ids.'),
  namespace: text
    .pipe(z.string().regex(NAME_PATTERN, `NATS would refuse this name. ${NAME_RULE}`))
    .prefault(DEFAULT_NAMESPACE)
    .describe('Replaces "render" in subjects and system streams.'),
});

export const tiersSchema = z.array(text).min(1).max(1000);

export const fileSchema = mapping({
  tiers: tiersSchema.describe('The known tiers.'),
  fields: orEmpty(z.record(z.string(), fieldSchema)).optional().describe('Facts that conditions may read.'),
  streams: z.record(z.string(), streamSchema).describe('One JetStream stream each.'),
  routes: z.array(routeSchema).min(1).max(5000).describe('In order: the first match wins.'),
  tests: orEmpty(z.array(testSchema), []).optional().describe('Jobs and where they must go.'),
  ...settingsSchema.shape,
});

const TYPE_NAMES: Record<string, string> = {
  object: 'keys with values',
  record: 'keys with values',
  array: 'a list, such as [a, b]',
  string: 'text',
  int: 'a whole number',
};

/** Words for the issues that the schema does not word itself. */
export const issueMessage: z.core.$ZodErrorMap = (issue) => {
  const key = quote(issue.path?.findLast((part) => typeof part === 'string') ?? 'the file');
  if (issue.input === undefined) return `${key} is missing. Add it.`;
  switch (issue.code) {
    case 'invalid_type':
      return `${key} must be ${TYPE_NAMES[issue.expected] ?? `a ${issue.expected}`}, not ${issue.input === null ? 'empty' : quote(issue.input)}.`;
    case 'invalid_value':
      return `${key} must be one of ${issue.values.map(String).join(', ')}, not ${quote(issue.input)}.`;
    case 'too_small':
      return issue.origin === 'number' ? `${key} must be at least ${issue.minimum}.` : `${key} must not be empty.`;
    case 'too_big':
      return `${key} is over its limit of ${issue.maximum}.`;
    default:
      return undefined;
  }
};

export function jsonSchema(): object {
  const schema = z.toJSONSchema(fileSchema, { io: 'input', target: 'draft-7', unrepresentable: 'any' });
  return { ...schema, title: 'render-router routes.yaml' };
}
