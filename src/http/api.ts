import { type OpenAPIHono, type RouteConfig, z } from '@hono/zod-openapi';
import type { Context } from 'hono';
import { HTTPException } from 'hono/http-exception';
import { UsageError } from '../job/errors.ts';
import type { Role } from '../job/names.ts';
import { asUser } from '../operations/as-user.ts';
import { isJson } from '../text/json-text.ts';
import { decodeText } from '../text/text.ts';
import { type Caller, Callers } from './callers.ts';
import { invalidAnswer } from './errors.ts';
import type { Env } from './origin.ts';
import { failure, LIMITS } from './schemas.ts';

interface Shape<Query, Body> {
  summary: string;
  /** What a 200 has. */
  gives: string;
  query?: z.ZodObject & z.ZodType<Query>;
  body?: z.ZodType<Body>;
  /** For an endpoint that reads its own body. */
  raw?: RouteConfig['request'];
  role?: Role;
  /** It finds out what is refused, so a refusal does not end it. */
  isProbe?: boolean;
}

interface Call<Query, Body> extends Caller {
  query: Query;
  body: Body;
  /** The one variable of its path. */
  name: string;
  context: Context<Env>;
}

/** Refuses a body that is too large by its stated length, or as soon as that many bytes have come. */
export async function bodyBytes({ req, env }: Context<Env>, most: number): Promise<Buffer> {
  const tooLarge = (): Error =>
    new HTTPException(413, { message: `The body is over the limit of ${most / 1024 / 1024} MiB. Split it.` });
  if (Number(req.header('content-length')) > most) throw tooLarge();
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of env.incoming.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
    if ((bytes += chunk.length) > most) throw tooLarge();
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** Whatever its Content-Type, since `curl -d` names another. */
async function jsonBody(context: Context<Env>): Promise<unknown> {
  const text = decodeText(await bodyBytes(context, LIMITS.bodyBytes)) ?? '?';
  if (text.trim() !== '' && !isJson(text)) throw new UsageError('The body is not JSON in UTF-8.');
  return JSON.parse(text.trim() || '{}');
}

/** The endpoints that act as a user of the broker. Each one's schemas both check its requests and describe it. */
export class Api {
  private readonly app: OpenAPIHono<Env>;
  private readonly callers: Callers;

  constructor(app: OpenAPIHono<Env>, callers: Callers) {
    this.app = app;
    this.callers = callers;
  }

  add<Query = object, Body = undefined>(
    method: 'get' | 'post',
    path: string,
    { summary, gives, query = z.strictObject({}) as never, body, raw, isProbe, role = 'operator' }: Shape<Query, Body>,
    run: (call: Call<Query, Body>) => Promise<object>,
  ): void {
    const variable = /\{(\w+)\}/.exec(path)?.[1];
    this.app.openAPIRegistry.registerPath({
      method,
      path,
      summary,
      security: [{ password: [] }, { token: [] }],
      request: {
        query,
        ...(variable && { params: z.object({ [variable]: z.string() }) }),
        ...(body && { body: { content: { 'application/json': { schema: body } } } }),
        ...raw,
      },
      responses: {
        200: { description: gives, content: { 'application/json': { schema: {} } } },
        default: { description: 'What is wrong.', content: { 'application/json': { schema: failure } } },
      },
    });
    this.app[method](path.replace(/\{(\w+)\}/, ':$1'), (context) =>
      this.callers.serve(context, `${method} ${path}`, role, async (caller) => {
        const given = Object.entries(context.req.queries()).map(([key, values = []]) => [
          key,
          values.length > 1 ? values : values[0],
        ]);
        const [asked, sent] = [query.safeParse(Object.fromEntries(given)), body?.safeParse(await jsonBody(context))];
        const problem = asked.error ?? sent?.error;
        if (problem) return invalidAnswer(context, problem);
        const call = {
          ...caller,
          context,
          query: asked.data as Query,
          body: sent?.data as Body,
          name: context.req.param(variable ?? '') ?? '',
        };
        return context.json(await (isProbe ? run(call) : asUser(caller.broker, () => run(call))));
      }),
    );
  }
}
