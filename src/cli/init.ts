import { writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import startingRoutes from '../../routes.yaml';
import { SCHEMA_FILE, schemaFiles } from '../generate/schema.ts';
import { FarmError, messageOf } from '../job/errors.ts';
import { localCommand, routesOption } from './options.ts';
import { answer } from './output.ts';

export const command = localCommand('init', 'write a starting routes.yaml, and its schema for editors')
  .addOption(routesOption)
  .action(async (options) => {
    await writeFile(options.routes, startingRoutes, { flag: 'wx' }).catch((error: unknown) => {
      const exists = messageOf(error).startsWith('EEXIST');
      throw new FarmError(exists ? `${options.routes} already exists, and stays as it is.` : messageOf(error));
    });
    const schema = join(dirname(options.routes), SCHEMA_FILE);
    await writeFile(schema, schemaFiles()[SCHEMA_FILE]);
    const next = 'Edit it, then run "render-router check" and "render-router serve --embedded".';
    answer(options, { files: [options.routes, schema] }, () => `Wrote ${options.routes}. ${next}`);
  });
