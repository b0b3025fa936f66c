import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { mkdir, readFile, stat, statfs, writeFile } from 'node:fs/promises';
import { createConnection } from 'node:net';
import { join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { FarmError, messageOf } from '../job/errors.ts';
import type { Log } from '../job/log.ts';
import { sleep, untilAborted } from '../system/async.ts';
import { OrphanGuard, signalProcess } from '../system/orphan-guard.ts';
import { findNatsServer } from './find-server.ts';

const STARTS_WITHIN_MS = 10 * 60_000;

const ROOM_TO_RESTART_BYTES = 1024 * 1024;

export interface EmbeddedBroker extends AsyncDisposable {
  url: string;
  /** Settles when the broker's process has ended. */
  exited: Promise<unknown>;
}

async function isListening(port: number): Promise<boolean> {
  const socket = createConnection(port, '127.0.0.1');
  const connected = await once(socket, 'connect').catch(() => undefined);
  socket.destroy();
  return connected !== undefined;
}

/** Two brokers on one folder would corrupt it. One whose router was just killed gets time to end. */
async function awaitSoleUse(ownerFile: string, data: string): Promise<void> {
  const [pid, port] = (await readFile(ownerFile, 'utf8').catch(() => '')).split(' ').map(Number);
  if (!pid) return;
  // Process ids are reused, so a live one is no proof by itself.
  const isBroker = async (): Promise<boolean> =>
    port ? isListening(port) : Date.now() - (await stat(ownerFile)).mtimeMs < STARTS_WITHIN_MS;
  for (let tries = 0; signalProcess(pid, 0) && (await isBroker()); tries++) {
    if (tries === 30)
      throw new FarmError(
        `Another broker, process ${pid}, already keeps its data in ${data}. Stop it, or choose another --data.`,
      );
    await sleep(100);
  }
}

interface ServerProcess {
  port: number;
  exited: Promise<unknown>;
  /** Resolves when it has stopped writing for good. */
  broken: Promise<unknown>;
  stop(): Promise<unknown>;
}

async function startServer(program: string, port: number, data: string, log: Log): Promise<ServerProcess> {
  const ownerFile = join(data, 'owner');
  const guard = new OrphanGuard('TERM');
  // In a group of its own, the broker outlives a Ctrl-C until the router has drained.
  const child = spawn(program, ['-c', join(data, 'nats.conf'), '-p', String(port || -1), '-sd', data], {
    stdio: ['ignore', 'ignore', 'pipe'],
    detached: true,
    env: { ...process.env, ...guard.environment },
  });
  if (child.pid) guard.watch(child.pid);
  writeFileSync(ownerFile, String(child.pid));
  const exited = once(child, 'close').finally(() => guard.release());
  const [ready, broken] = [Promise.withResolvers<number>(), Promise.withResolvers<void>()];
  // The server tells these only in its log.
  let [listening, lastProblem] = [0, 'it ended'];
  createInterface(child.stderr).on('line', (line) => {
    listening = Number(/client connections on \S+:(\d+)/.exec(line)?.[1] ?? listening);
    if (line.endsWith('Server is ready')) ready.resolve(listening);
    const problem = /\[(?:FTL|ERR|WRN)\] (.*)/.exec(line)?.[1];
    if (problem && problem !== lastProblem) log.warn({}, `nats-server: ${(lastProblem = problem)}`);
    if (problem && /critical write error|will be DISABLED/i.test(problem)) broken.resolve();
  });
  const fail = (): void => {
    const taken = `Port ${port} is taken. Choose another with --port, or leave out --embedded to use the broker that is there.`;
    ready.reject(
      new FarmError(/address already in use/.test(lastProblem) ? taken : `nats-server did not start: ${lastProblem}.`),
    );
  };
  exited.then(fail, fail);
  const boundPort = await ready.promise;
  await writeFile(ownerFile, `${child.pid} ${boundPort}`);
  return { port: boundPort, exited, broken: broken.promise, stop: () => (child.kill('SIGTERM'), exited) };
}

async function hasRoom(data: string): Promise<boolean> {
  const { bavail, bsize } = await statfs(data);
  return bavail * bsize >= ROOM_TO_RESTART_BYTES;
}

/** Runs nats-server for as long as this process lives, and again after a write has failed. Port 0 picks a free one. */
export async function startEmbeddedBroker(
  port: number,
  directory: string,
  log: Log,
  config = 'host: 127.0.0.1\n',
): Promise<EmbeddedBroker> {
  const program = await findNatsServer((news) => log.info({}, news));
  const data = resolve(directory);
  await mkdir(data, { recursive: true, mode: 0o700 });
  await awaitSoleUse(join(data, 'owner'), data);
  await writeFile(join(data, 'nats.conf'), `jetstream { sync_interval: always }\n${config}`, { mode: 0o600 });
  let server = await startServer(program, port, data, log);
  const ended = new AbortController();
  const { signal } = ended;
  const keepRunning = async (): Promise<void> => {
    while (
      await untilAborted(Promise.race([server.broken.then(() => true), server.exited.then(() => false)]), signal)
    ) {
      log.error({}, `The broker cannot write to ${data}. It is restarted once that disk has room.`);
      do await sleep(1000, signal);
      while (!signal.aborted && !(await hasRoom(data)));
      if (signal.aborted) return;
      await server.stop();
      server = await startServer(program, server.port, data, log);
    }
  };
  const exited = keepRunning().catch((error: unknown) => log.error({}, messageOf(error)));
  return {
    url: `nats://127.0.0.1:${server.port}`,
    exited,
    async [Symbol.asyncDispose]() {
      ended.abort();
      await exited;
      await server.stop();
    },
  };
}
