import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { accessSync, constants, statSync } from 'node:fs';
import { mkdtemp, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { delimiter, join, resolve } from 'node:path';
import { OPTION_VARIABLES } from '../nats/options.ts';
import { FarmError, messageOf } from '../job/errors.ts';
import { quote } from '../text/text.ts';
import type { Rules } from '../rules/decide.ts';
import { sleep } from '../system/async.ts';
import { OrphanGuard, signalProcess } from '../system/orphan-guard.ts';
import { checkTemplate, fillArguments } from './arguments.ts';
import { CommandStreams } from './command-streams.ts';
import { CannotStartError, CommandExit, PermanentError, type RunningJob } from './job.ts';

/** EX_DATAERR of sysexits.h. */
const PERMANENT_FAILURE = 65;
const KILL_AFTER_MS = 5000;

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** A render runs what is in a scene file, so it does not inherit the worker's login. */
function inheritedEnvironment(): NodeJS.ProcessEnv {
  const { server, namespace: _, ...secrets } = OPTION_VARIABLES;
  const hidden = new Set<string>([...Object.values(secrets), ...(process.env[server]?.includes('@') ? [server] : [])]);
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => !hidden.has(name)));
}

/** TERM to the whole group, and KILL to whatever is left of it after a while. */
async function endGroup(group: number): Promise<void> {
  const until = performance.now() + KILL_AFTER_MS;
  if (!signalProcess(-group, 'SIGTERM')) return;
  while (signalProcess(-group, 0) && performance.now() < until) await sleep(20);
  signalProcess(-group, 'SIGKILL');
}

async function awaitEnd(child: ChildProcess, group: number, signal: AbortSignal): Promise<void> {
  const exited = once(child, 'exit');
  await Promise.race([exited, signal.aborted || once(signal, 'abort')]);
  // Also after a normal exit: nothing of a job may stay behind on its slot.
  await endGroup(group);
  await exited;
}

/** A handler that runs `command` for each job, with no shell. With `gpus`, each slot sees only its own card. */
export function commandHandler(command: string[], gpus?: string[]): (job: RunningJob, rules: Rules) => Promise<void> {
  checkTemplate(command);
  const [program = '', ...template] = command;
  const candidates = program.includes('/')
    ? [resolve(program)]
    : (process.env.PATH ?? '').split(delimiter).map((folder) => join(folder, program));
  if (!candidates.some(isProgram))
    throw new FarmError(`The command ${quote(program)} is not found, or may not be run.`);
  const environment = inheritedEnvironment();

  return async (job, rules) => {
    const args = fillArguments(template, job.bytes, job.id, rules);
    const streams = new CommandStreams();
    let guard: OrphanGuard | undefined;
    const start = async (): Promise<[ChildProcess, number]> => {
      const folder = await mkdtemp(join(tmpdir(), 'render-job-'));
      guard = new OrphanGuard('KILL', folder);
      const file = join(folder, 'job.json');
      await writeFile(file, job.data);
      const env = {
        ...environment,
        ...guard.environment,
        RENDER_JOB_FILE: file,
        RENDER_JOB_ID: job.id,
        RENDER_ATTEMPT: String(job.attempt),
        RENDER_PRIORITY: job.priority,
        ...(gpus && { CUDA_VISIBLE_DEVICES: gpus[job.slot] }),
      };
      const child = spawn(program, args, { env, detached: true, stdio: await streams.open(folder, file) });
      if (child.pid === undefined) throw (await once(child, 'error'))[0];
      guard.watch(child.pid);
      return [child, child.pid];
    };
    try {
      const [child, group] = await start().catch((error: unknown) => {
        const why = messageOf(error);
        throw why.includes('E2BIG')
          ? new PermanentError("The job's values are too long for a command line.")
          : new CannotStartError(`Cannot start ${program}: ${why}.`);
      });
      await awaitEnd(child, group, job.signal);
      const [exitCode, signal] = [child.exitCode ?? undefined, child.signalCode ?? undefined];
      if (exitCode === 0) return;
      const cause = new CommandExit({ exitCode, signal, stderr: streams.close() });
      const message = signal ? `${program} was ended by ${signal}.` : `${program} exited with ${exitCode}.`;
      throw exitCode === PERMANENT_FAILURE ? new PermanentError(message, { cause }) : new Error(message, { cause });
    } finally {
      streams.close();
      guard?.release();
    }
  };
}
