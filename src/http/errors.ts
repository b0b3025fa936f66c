import type { Context } from 'hono';
import { HTTPException } from 'hono/http-exception';
import type { ContentfulStatusCode } from 'hono/utils/http-status';
import type { ZodError } from 'zod';
import { FarmError, NotFoundError, UnreachableError, UsageError } from '../job/errors.ts';
import { NotAdmittedError, PermissionError } from '../nats/errors.ts';
import { printable } from '../text/text.ts';

const STATUSES = [
  [UsageError, 400],
  [NotAdmittedError, 401],
  [PermissionError, 403],
  [NotFoundError, 404],
  [UnreachableError, 503],
  [FarmError, 409],
] as const;

export function invalidAnswer(context: Context, { issues: [issue] }: ZodError): Response {
  const field = [...(issue?.path ?? []), ...(issue?.code === 'unrecognized_keys' ? issue.keys.slice(0, 1) : [])].join(
    '.',
  );
  return context.json(
    { error: printable(`${field || 'The body'}: ${issue?.message}`), field: field || undefined },
    400,
  );
}

function statusOfError(error: Error): ContentfulStatusCode {
  if (error instanceof HTTPException) return error.status;
  return STATUSES.find(([kind]) => error instanceof kind)?.[1] ?? 500;
}

export function errorAnswer(context: Context, error: Error): Response {
  const status = statusOfError(error);
  if (status === 401) context.header('WWW-Authenticate', 'Basic realm="render-router", charset="UTF-8"');
  if (error instanceof NotAdmittedError)
    return context.json({ error: "Give the name and password, or the token, of a user of the farm's broker." }, status);
  // An operation names what is wrong as the command line has it.
  const [option = '', name] = /^--([\w-]+)/.exec(error.message) ?? [];
  const field = name?.replaceAll('-', '_');
  return context.json({ error: (field ?? '') + error.message.slice(option.length), field }, status);
}
