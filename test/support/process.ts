import { type ChildProcess, spawn, type SpawnOptions } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { isJson } from '../../src/text/json-text.ts';

/** Another build's folder shows whether a test fails on that build. */
export const BUILD = resolve(process.env.RENDER_ROUTER_TEST_BUILD ?? 'dist');
export const CLI = resolve(BUILD, 'cli.cjs');

/** Polls until `condition` gives something truthy, and returns it. A throw counts as not yet. */
export async function until<T>(
  what: string,
  condition: () => T | Promise<T>,
  timeoutMs = 30_000,
): Promise<NonNullable<T>> {
  let lastError = '';
  for (const end = Date.now() + timeoutMs; Date.now() < end; await sleep(15)) {
    try {
      const result = await condition();
      if (result) return result;
    } catch (error) {
      lastError = ` (${String(error)})`;
    }
  }
  throw new Error(`Timed out waiting for ${what}${lastError}`);
}

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as { port: number };
  await once(server.close(), 'close');
  return port;
}

const running = new Set<ChildProcess>();
process.on('exit', () => running.forEach((child) => child.kill('SIGKILL')));

/** The caller's own broker settings must never reach a test. */
const cleanEnvironment = () =>
  Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^(NATS_(?!SERVER_BIN)|RENDER_NAMESPACE)/.test(name)),
  );

/** A child process and all that it has printed. */
export class Process {
  readonly child: ChildProcess;
  readonly exited: Promise<number | null>;
  stdout = '';
  stderr = '';
  private closed = false;

  constructor(program: string, args: string[], options: SpawnOptions & { input?: string | Uint8Array } = {}) {
    this.child = spawn(program, args, { ...options, env: { ...cleanEnvironment(), ...options.env } });
    running.add(this.child);
    this.child.on('close', () => (this.closed = true));
    this.child.stdout!.setEncoding('utf8').on('data', (text) => (this.stdout += text));
    this.child.stderr!.setEncoding('utf8').on('data', (text) => (this.stderr += text));
    this.child.stdin!.on('error', () => {});
    if (options.input !== undefined) this.child.stdin!.end(options.input);
    this.exited = once(this.child, 'exit').then(([code]) => (running.delete(this.child), code));
  }

  get output() {
    return this.stdout + this.stderr;
  }

  get alive() {
    return running.has(this.child);
  }

  async printed(pattern: RegExp, timeoutMs?: number) {
    await until('output', () => pattern.test(this.output) || this.closed, timeoutMs).catch(() => {});
    const match = pattern.exec(this.output);
    if (!match) throw new Error(`${String(pattern)} is not in:\n${this.output.slice(-3000)}`);
    return match;
  }

  signal(signal: NodeJS.Signals) {
    this.child.kill(signal);
  }

  async stop(signal: NodeJS.Signals = 'SIGKILL') {
    this.signal(signal);
    return this.exited;
  }
}

export async function run(program: string, args: string[], options: ConstructorParameters<typeof Process>[2] = {}) {
  const process = new Process(program, args, { input: '', ...options });
  const [code] = await once(process.child, 'close');
  const { stdout, stderr, output } = process;
  return {
    code: code as number,
    stdout,
    stderr,
    output,
    get json() {
      // A failing matcher reads this too, and must still show its own message.
      return isJson(stdout) ? JSON.parse(stdout) : undefined;
    },
  };
}

export const cli = (args: string[], options?: Parameters<typeof run>[2]) =>
  run(process.execPath, [CLI, ...args], options);
