import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { mkdir, readFile, stat, writeFile } from 'node:fs/promises';
import { createConnection } from 'node:net';
import { join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { FarmError } from '../job/errors.ts';
import type { Log } from '../job/log.ts';
import { sleep } from '../system/async.ts';
import { OrphanGuard, signalProcess } from '../system/orphan-guard.ts';
import { findNatsServer } from './find-server.ts';

const STARTS_WITHIN_MS = 10 * 60_000;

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

/** Runs nats-server on loopback for as long as this process lives. Port 0 picks a free one. */
export async function startEmbeddedBroker(port: number, directory: string, log: Log): Promise<EmbeddedBroker> {
  const program = await findNatsServer((news) => log.info({}, news));
  const data = resolve(directory);
  const [config, ownerFile] = [join(data, 'nats.conf'), join(data, 'owner')];
  await mkdir(data, { recursive: true, mode: 0o700 });
  await awaitSoleUse(ownerFile, data);
  await writeFile(config, 'jetstream { sync_interval: always }\n');

  const guard = new OrphanGuard('TERM');
  // In a group of its own, the broker outlives a Ctrl-C until the router has drained.
  const child = spawn(program, ['-c', config, '-a', '127.0.0.1', '-p', String(port || -1), '-sd', data], {
    stdio: ['ignore', 'ignore', 'pipe'],
    detached: true,
    env: { ...process.env, ...guard.environment },
  });
  if (child.pid) guard.watch(child.pid);
  writeFileSync(ownerFile, String(child.pid));
  const exited = once(child, 'close').finally(() => guard.release());

  const boundPort = await new Promise<string>((ready, fail) => {
    let [listening, lastProblem] = ['', 'it ended'];
    createInterface(child.stderr).on('line', (line) => {
      listening = /client connections on \S+:(\d+)/.exec(line)?.[1] ?? listening;
      if (line.endsWith('Server is ready')) ready(listening);
      const problem = /\[(?:FTL|ERR|WRN)\] (.*)/.exec(line)?.[1];
      if (problem) log.warn({}, `nats-server: ${(lastProblem = problem)}`);
    });
    void exited
      .catch(() => {})
      .then(() => {
        const taken = `Port ${port} is taken. Choose another with --port, or leave out --embedded to use the broker that is there.`;
        fail(
          new FarmError(
            /address already in use/.test(lastProblem) ? taken : `nats-server did not start: ${lastProblem}.`,
          ),
        );
      });
  });
  await writeFile(ownerFile, `${child.pid} ${boundPort}`);
  return {
    url: `nats://127.0.0.1:${boundPort}`,
    exited,
    async [Symbol.asyncDispose]() {
      child.kill('SIGTERM');
      await exited;
    },
  };
}
