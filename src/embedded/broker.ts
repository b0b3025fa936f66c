import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { globSync, writeFileSync } from 'node:fs';
import { mkdir, readFile, rename, rm, stat, statfs, writeFile } from 'node:fs/promises';
import { createConnection } from 'node:net';
import { join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { FarmError, messageOf } from '../job/errors.ts';
import type { Log } from '../job/log.ts';
import { sleep, Turns, untilAborted } from '../system/async.ts';
import { OrphanGuard, signalProcess } from '../system/orphan-guard.ts';
import { writePrivately } from '../system/private-file.ts';
import { findNatsServer } from './find-server.ts';

const STARTS_WITHIN_MS = 10 * 60_000;

const ROOM_TO_RESTART_BYTES = 1024 * 1024;

export interface BrokerSettings {
  host: string;
  /** The account that has the streams. */
  account: string;
  /** More lines of its configuration. */
  config: string;
}

const ON_LOOPBACK: BrokerSettings = { host: '127.0.0.1', account: '$G', config: '' };

export interface EmbeddedBroker extends AsyncDisposable {
  /** On loopback. */
  url: string;
  port: number;
  /** Restarts the broker if these settings are new: on a reload, a new account's imports do not work. */
  reconfigure(settings: BrokerSettings): Promise<void>;
  /** Settles when the broker's process has ended. */
  exited: Promise<unknown>;
}

async function isListening(port: number, host: string): Promise<boolean> {
  const socket = createConnection(port, host);
  const connected = await once(socket, 'connect').catch(() => undefined);
  socket.destroy();
  return connected !== undefined;
}

/** Two brokers on one folder would corrupt it. One whose router was just killed gets time to end. */
async function awaitSoleUse(ownerFile: string, data: string): Promise<void> {
  const owner = (await readFile(ownerFile, 'utf8').catch(() => '')).split(' ');
  const [pid, port, host = ON_LOOPBACK.host] = [Number(owner[0]), Number(owner[1]), owner[2]];
  if (!pid) return;
  // Process ids are reused, so a live one is no proof by itself.
  const isBroker = async (): Promise<boolean> =>
    port ? isListening(port, host) : Date.now() - (await stat(ownerFile)).mtimeMs < STARTS_WITHIN_MS;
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
  let [host, listening, lastProblem] = ['', 0, 'it ended'];
  createInterface(child.stderr).on('line', (line) => {
    const address = /client connections on \[?(\S+?)\]?:(\d+)$/.exec(line);
    if (address) [host, listening] = [address[1] ?? '', Number(address[2])];
    if (line.endsWith('Server is ready')) ready.resolve(listening);
    const problem = /\[(?:FTL|ERR|WRN)\] (?!Plaintext passwords|.*old update ignored)(.*)/.exec(line)?.[1];
    if (problem && problem !== lastProblem) log.warn({}, `nats-server: ${(lastProblem = problem)}`);
    // A line about a client has words of the client's own, such as its user name.
    if (problem && !/ - \w+id:\d+ - /.test(problem) && /critical write error|will be DISABLED/i.test(problem))
      broken.resolve();
  });
  const fail = (): void => {
    const taken = `Port ${port} is taken. Choose another with --port, or leave out --embedded to use the broker that is there.`;
    ready.reject(
      new FarmError(/address already in use/.test(lastProblem) ? taken : `nats-server did not start: ${lastProblem}.`),
    );
  };
  exited.then(fail, fail);
  const boundPort = await ready.promise;
  await writeFile(ownerFile, `${child.pid} ${boundPort} ${host}`);
  return {
    port: boundPort,
    exited,
    broken: broken.promise,

    stop: () => (child.kill('SIGTERM'), exited),
  };
}

async function hasRoom(data: string): Promise<boolean> {
  const { bavail, bsize } = await statfs(data);
  return bavail * bsize >= ROOM_TO_RESTART_BYTES;
}

/** Says whether that has changed the file. */
async function configure(data: string, { host, config }: BrokerSettings): Promise<boolean> {
  const [file, text] = [
    join(data, 'nats.conf'),
    `jetstream { sync_interval: always }\nhost: ${JSON.stringify(host)}\n${config}`,
  ];
  if (text === (await readFile(file, 'utf8').catch(() => ''))) return false;
  writePrivately(file, text);
  return true;
}

/** The broker keeps each account's streams in a folder of its own, and a farm changes its account with --listen. */
async function moveStreams(data: string, account: string): Promise<void> {
  const store = join(data, 'jetstream');
  const [holder, ...others] = new Set(globSync('*/streams/*', { cwd: store }).map((path) => path.split('/', 1).join()));
  if (holder === undefined || holder === account || others.length > 0) return;
  await rm(join(store, account), { recursive: true, force: true });
  await rename(join(store, holder), join(store, account));
}

/** Runs nats-server for as long as this process lives, and again after a write has failed. Port 0 picks a free one. */
export async function startEmbeddedBroker(
  port: number,
  directory: string,
  log: Log,
  settings = ON_LOOPBACK,
): Promise<EmbeddedBroker> {
  const program = await findNatsServer((news) => log.info({}, news));
  const data = resolve(directory);
  await mkdir(data, { recursive: true, mode: 0o700 });
  await awaitSoleUse(join(data, 'owner'), data);
  await configure(data, settings);
  await moveStreams(data, settings.account);
  let server = await startServer(program, port, data, log);
  const ended = new AbortController();
  const { signal } = ended;
  const turns = new Turns();
  const restart = (): Promise<void> =>
    turns.take(async () => {
      await server.stop();
      server = await startServer(program, server.port, data, log);
    });
  const keepRunning = async (): Promise<void> => {
    while (!signal.aborted) {
      const watched = server;
      const isBroken = await untilAborted(
        Promise.race([watched.broken.then(() => true), watched.exited.then(() => false)]),
        signal,
      );
      if (await turns.take(() => server !== watched)) continue;
      if (!isBroken) return;
      log.error({}, `The broker cannot write to ${data}. It is restarted once that disk has room.`);
      do await sleep(1000, signal);
      while (!signal.aborted && !(await hasRoom(data)));
      if (!signal.aborted) await restart();
    }
  };
  const exited = keepRunning().catch((error: unknown) => log.error({}, messageOf(error)));
  return {
    url: `nats://127.0.0.1:${server.port}`,
    port: server.port,
    async reconfigure(next) {
      if (await configure(data, next)) await restart();
    },
    exited,
    async [Symbol.asyncDispose]() {
      ended.abort();
      await exited;
      await server.stop();
    },
  };
}
