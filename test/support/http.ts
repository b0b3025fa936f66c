import { once } from 'node:events';
import { createServer, request } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json, text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { passwordOf } from './access.ts';
import type { RouterProcess } from './farm.ts';

export const basic = (user: string, password = passwordOf(user)) => ({
  authorization: `Basic ${btoa(`${user}:${password}`)}`,
});

/** Calls a router with exactly these headers, which `fetch` would not allow. With a body, it posts. */
export async function callerOf(router: RouterProcess, shared: Record<string, string> = {}) {
  const { port } = new URL(await router.http());
  return async (path: string, body?: unknown, headers: Record<string, string> = {}) => {
    const sent = request({
      host: '127.0.0.1',
      port,
      path,
      method: body === undefined ? 'GET' : 'POST',
      headers: { ...shared, ...headers },
      agent: false,
    });
    sent.on('error', () => {}).end(typeof body === 'string' ? body : JSON.stringify(body));
    const [response] = await once(sent, 'response');
    const answer = await text(response);
    return {
      status: response.statusCode,
      json: response.headers['content-type']?.includes('json') ? JSON.parse(answer) : answer,
    };
  };
}

/** A receiver of posts on loopback. It keeps those that it answers with 200. */
export async function receiver(statusFor = (_try: number) => 200) {
  const [posts, tries] = [[] as any[], { count: 0 }];
  const server = createServer(
    (posted, response) =>
      void json(posted).then((body) => {
        response.statusCode = statusFor(++tries.count);
        if (response.statusCode === 200) posts.push(body);
        response.end();
      }),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return { posts, url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
}
