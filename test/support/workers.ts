import { existsSync, readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { onTestFinished } from 'vitest';
import type * as Library from '../../src/index.ts';
import type { TestFarm } from './farm.ts';
import { runningFarm } from './fixture.ts';
import { BUILD, until } from './process.ts';

export const LIBRARY = resolve(BUILD, 'index.js');

/** The built library, since a worker's thread needs its file. */
export const library: typeof Library = await import(LIBRARY);

/** A farm whose every job goes to the stream `pool`, which has these settings. */
export const poolRoutes = (settings = '') =>
  `tiers: [cpu]\nfields: { tier: { default: cpu } }\nstreams: { pool: { ${settings} } }\nroutes: [{ name: all, to: pool }]\n`;

export const poolFarm = (settings?: string) => runningFarm({ routes: poolRoutes(settings) });

export async function libraryWorker(
  farm: TestFarm,
  handler: Library.Handler,
  options: Partial<Library.WorkerOptions> = {},
) {
  const worker = await library.createWorker({ server: farm.url, stream: 'pool', handler, ...options });
  onTestFinished(() => worker.close({ handBack: true }));
  return worker;
}

export async function librarySubmitter(farm: TestFarm, options: Library.BrokerOptions = {}) {
  const submitter = await library.createSubmitter({ server: farm.url, ...options });
  onTestFinished(() => submitter.close());
  return submitter;
}

export async function libraryOperator(farm: TestFarm) {
  const operator = await library.createOperator({ server: farm.url });
  onTestFinished(() => operator.close());
  return operator;
}

/** `work pool` running a shell script in the farm's folder, after noting the run in `runs`. */
export async function shellWorker(farm: TestFarm, script: string, ...flags: string[]) {
  const worker = farm.spawn(
    'work',
    'pool',
    ...flags,
    '--',
    'sh',
    '-c',
    `echo "$RENDER_JOB_ID#$RENDER_ATTEMPT" >> runs; ${script}`,
  );
  await worker.printed(/Working on/);
  return worker;
}

export const linesOf = (farm: TestFarm, file: string) =>
  existsSync(farm.path(file)) ? readFileSync(farm.path(file), 'utf8').split('\n').filter(Boolean) : [];

export const untilLines = (farm: TestFarm, file: string, count: number) =>
  until(`${count} lines in ${file}`, () => linesOf(farm, file).length >= count && linesOf(farm, file));

/** A script that runs until the file `go` exists. */
export const UNTIL_GO = 'until [ -e go ]; do sleep 0.05; done';

export function isAlive(pid: string) {
  try {
    process.kill(Number(pid), 0);
    return !existsSync('/proc/self') || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}

/** One job, taken as a client that knows only NATS would. */
export async function plainPull(farm: TestFarm, stream = 'pool') {
  const consumer = await farm.nc.jetstream().consumers.get(stream, 'normal');
  return until('a job', () => consumer.next({ expires: 1000 }));
}
