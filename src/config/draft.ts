import type * as z from 'zod';
import type { Problems } from './problems.ts';
import {
  fieldSchema,
  fileSchema,
  issueMessage,
  routeSchema,
  settingsSchema,
  streamSchema,
  testSchema,
  tiersSchema,
} from './schema.ts';

/** The parts of a file that have the right shape. One that has not is undefined, so the rest can still be checked. */
export interface Draft {
  tiers: string[] | undefined;
  settings: z.output<typeof settingsSchema>;
  fields: Map<string, z.output<typeof fieldSchema> | undefined>;
  streams: Map<string, z.output<typeof streamSchema> | undefined>;
  routes: (z.output<typeof routeSchema> | undefined)[];
  tests: (z.output<typeof testSchema> | undefined)[];
}

function entriesOf(value: unknown): [string, unknown][] {
  return typeof value === 'object' && value !== null ? Object.entries(value) : [];
}

/** Parses an entry, if need be without its unknown keys. */
function salvage<Schema extends z.ZodType>(schema: Schema, value: unknown): z.output<Schema> | undefined {
  const { data, error } = schema.safeParse(value);
  const unknown = new Set(error?.issues.flatMap((issue) => (issue.code === 'unrecognized_keys' ? issue.keys : [])));
  if (unknown.size === 0) return data;
  return schema.safeParse(Object.fromEntries(entriesOf(value).filter(([key]) => !unknown.has(key)))).data;
}

export function readDraft(file: unknown, problems: Problems): Draft {
  for (const issue of fileSchema.safeParse(file, { error: issueMessage }).error?.issues ?? []) {
    if (issue.code !== 'unrecognized_keys') {
      problems.error(issue.path, issue.message);
      continue;
    }
    const messages = issue.message.split('\n');
    for (const [index, key] of issue.keys.slice(0, 100).entries()) {
      problems.error([...issue.path, key], messages[index] ?? '', 'key');
    }
  }
  const sections = new Map(entriesOf(file));
  const each = <Schema extends z.ZodType>(section: string, schema: Schema) =>
    new Map(entriesOf(sections.get(section)).map(([key, value]) => [key, salvage(schema, value)]));
  return {
    tiers: salvage(tiersSchema, sections.get('tiers')),
    settings: salvage(settingsSchema, file) ?? settingsSchema.parse({}),
    fields: each('fields', fieldSchema),
    streams: each('streams', streamSchema),
    routes: [...each('routes', routeSchema).values()],
    tests: [...each('tests', testSchema).values()],
  };
}
