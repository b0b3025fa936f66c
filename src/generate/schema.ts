import { jsonSchema } from '../config/schema.ts';

export const SCHEMA_FILE = 'routes.schema.json';

export function schemaFiles(): Record<typeof SCHEMA_FILE, string> {
  return { [SCHEMA_FILE]: `${JSON.stringify(jsonSchema(), null, 2)}\n` };
}
