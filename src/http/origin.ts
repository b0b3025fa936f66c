import { isIP } from 'node:net';
import { hostname } from 'node:os';
import type { HttpBindings } from '@hono/node-server';
import type { Context, MiddlewareHandler } from 'hono';
import { HTTPException } from 'hono/http-exception';
import { isLoopback } from '../system/address.ts';

export type Env = { Bindings: HttpBindings };

/** No site on the internet can have such a name, and so none can point it at this machine. */
const PRIVATE_NAME = /^[^.]+$|\.(?:localhost|local|internal|svc|home\.arpa)$/;
const PROBES = new Set(['/healthz', '/readyz', '/metrics']);

const urlOf = (context: Context): URL | null => URL.parse(`http://${context.req.header('host') ?? 'localhost'}`);
const hostOf = (context: Context): string => urlOf(context)?.hostname.replace(/^\[|[\].]$/g, '') ?? '';

/** From this machine, and not by way of a proxy or of another name. */
export function isLocal(context: Context<Env>): boolean {
  const { httpVersion, headers } = context.env.incoming;
  // nginx speaks HTTP/1.0 unless it is told otherwise, and adds no header.
  const isProxied =
    httpVersion === '1.0' ||
    Object.keys(headers).some((name) => /^(?:via|forwarded|x-real-ip|x-forwarded-.*)$/.test(name));
  return !isProxied && isLoopback(context.env.incoming.socket.remoteAddress) && isLoopback(hostOf(context));
}

/** A page can change these two headers of its requests at most, and cannot leave them out. */
function isBrowser({ req }: Context): boolean {
  return req.header('accept-language') !== undefined || (req.header('user-agent') ?? '').startsWith('Mozilla');
}

function isCrossSite(context: Context): boolean {
  const [site, origin] = [context.req.header('sec-fetch-site'), context.req.header('origin')];
  if (site !== undefined) return site !== 'same-origin' && site !== 'none';
  return origin !== undefined && URL.parse(origin)?.host !== urlOf(context)?.host;
}

/** Keeps other sites' pages out: those that call this address, and those whose own name has been pointed at it. */
export function ownSiteOnly(names: readonly string[]): MiddlewareHandler {
  const known = new Set([...names, hostname()].map((name) => name.toLowerCase()));
  return async (context, next) => {
    const [host, { path }] = [hostOf(context), context.req];
    const isOurs = isIP(host) > 0 || PRIVATE_NAME.test(host) || known.has(host);
    if (!isOurs && (!PROBES.has(path) || isBrowser(context)))
      throw new HTTPException(403, { message: 'The router does not go by that name. Give it with --http-name.' });
    if (path.startsWith('/api/') && isCrossSite(context))
      throw new HTTPException(403, { message: "Another site's page may not call this API." });
    await next();
  };
}
