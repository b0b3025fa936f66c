import { mkdtempDisposable, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import shippedRoutes from '../../routes.yaml';
import { checkRoutes, farmOf } from '../config/load.ts';
import { startEmbeddedBroker } from '../embedded/broker.ts';
import type { Log } from '../job/log.ts';
import { serve } from '../service/serve.ts';
import type { Address } from '../system/address.ts';
import { play } from './play.ts';

export interface DemoOptions {
  port: number;
  http: Address;
  signal: AbortSignal;
  say: (line: string) => void;
}

/** A real broker and router in a temporary folder, with a simulated farm on them. */
export async function demo({ port, http, signal, say }: DemoOptions): Promise<void> {
  await using folder = await mkdtempDisposable(join(tmpdir(), 'render-demo-'));
  const ended = new AbortController();
  const tellAlarms = (facts: Record<string, unknown>, message: string): void =>
    facts.alarm ? say(message) : undefined;
  const log: Log = { info: tellAlarms, warn: tellAlarms, error: (_, message) => say(message) };
  const routes = { file: join(folder.path, 'routes.yaml'), bytes: Buffer.from(shippedRoutes) };
  await writeFile(routes.file, routes.bytes);
  await using broker = await startEmbeddedBroker(port, folder.path, { ...log, info: (_, message) => say(message) });
  let playing: Promise<void> | undefined;
  const onReady = (page: string, server: string): void => {
    say(`The farm is up on ${server}. Watch it, and join in, at ${page}`);
    playing = play(server, signal, say).finally(() => ended.abort());
    // It is awaited below.
    playing.catch(() => {});
  };
  const farm = farmOf(checkRoutes(routes.bytes, routes.file));
  await serve({
    broker: { server: broker.url },
    routes: { ...routes, farm },
    http,
    cacheDirectory: folder.path,
    log,
    signal: ended.signal,
    onReady,
  });
  await playing;
}
