import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { accessSync, constants, mkdirSync, statSync, writeSync } from 'node:fs';
import { type FileHandle, mkdtemp, open, readFile, writeFile } from 'node:fs/promises';
import { devNull, tmpdir } from 'node:os';
import { delimiter, join, resolve } from 'node:path';
import { FarmError, messageOf } from '../job/errors.ts';
import { RESULT_BYTES } from '../job/record.ts';
import { OPTION_VARIABLES } from '../nats/options.ts';
import type { Rules } from '../rules/decide.ts';
import { untilAborted } from '../system/async.ts';
import { endFamily, type Family } from '../system/descendants.ts';
import { OrphanGuard } from '../system/orphan-guard.ts';
import { decodeText, quote } from '../text/text.ts';
import { checkTemplate, fillArguments } from './arguments.ts';
import { type Checks, expectFiles, OutputWatch } from './checks.ts';
import { CommandStreams } from './command-streams.ts';
import { CannotStartError, CommandExit, PermanentError, type RunningJob } from './job.ts';
import { TOO_LARGE, UnusableResult } from './outcome.ts';

/** EX_DATAERR of sysexits.h. */
const PERMANENT_FAILURE = 65;
const KILL_AFTER_MS = 5000;
const RESULT_FILE = 'result.json';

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
  const { server, namespace: _, jsDomain: __, ...secrets } = OPTION_VARIABLES;
  const hidden = new Set<string>([...Object.values(secrets), ...(process.env[server]?.includes('@') ? [server] : [])]);
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => !hidden.has(name)));
}

export interface CommandOptions extends Checks {
  /** Each slot sees only its own card. */
  gpus?: string[];
  stdin?: boolean;
  logDirectory?: string;
}

/** The ticket makes the name unique, and only harmless characters of the id are in it. */
async function openLog(directory: string, { id, ticket, attempt }: RunningJob): Promise<FileHandle> {
  const name = id
    .replaceAll(/[^\w-]+/g, '_')
    .replace(/^-/, '_')
    .slice(0, 100);
  return open(
    join(directory, `${name}.${ticket}.${attempt}.log`),
    constants.O_WRONLY | constants.O_CREAT | constants.O_APPEND | constants.O_NOFOLLOW,
  );
}

async function readResult(file: string): Promise<unknown> {
  const found = statSync(file, { throwIfNoEntry: false });
  if (!found?.isFile() || found.size === 0) return undefined;
  // Blanks may make the file larger than its JSON.
  if (found.size > RESULT_BYTES * 16) return new UnusableResult(TOO_LARGE);
  try {
    return JSON.parse(decodeText(await readFile(file)) ?? '');
  } catch {
    return new UnusableResult('RENDER_RESULT_FILE does not hold JSON in UTF-8');
  }
}

/** A handler that runs `command` for each job, with no shell. */
export function commandHandler(
  command: string[],
  options: CommandOptions,
): (job: RunningJob, rules: Rules) => Promise<unknown> {
  checkTemplate(command);
  const { gpus, logDirectory } = options;
  const [program = '', ...template] = command;
  const candidates = program.includes('/')
    ? [resolve(program)]
    : (process.env.PATH ?? '').split(delimiter).map((folder) => join(folder, program));
  if (!candidates.some(isProgram))
    throw new FarmError(`The command ${quote(program)} is not found, or may not be run.`);
  if (logDirectory !== undefined) mkdirSync(logDirectory, { recursive: true });
  const environment = inheritedEnvironment();

  return async (job, rules) => {
    const args = fillArguments(template, job.bytes, job.id, rules);
    const checkFiles = await expectFiles(fillArguments(options.expect ?? [], job.bytes, job.id, rules));
    await using stack = new AsyncDisposableStack();
    const watch = stack.adopt(new OutputWatch(job, options), (own) => own.stopClock());
    const streams = new CommandStreams();
    const start = async (): Promise<[ChildProcess, Family]> => {
      const folder = await mkdtemp(join(tmpdir(), 'render-job-'));
      const guard = stack.adopt(new OrphanGuard('KILL', folder), (own) => own.release());
      const log = logDirectory === undefined ? undefined : stack.use(await openLog(logDirectory, job));
      stack.defer(() => streams.close());
      const file = join(folder, 'job.json');
      await writeFile(file, job.data);
      const env = {
        ...environment,
        ...guard.environment,
        RENDER_JOB_FILE: file,
        RENDER_RESULT_FILE: join(folder, RESULT_FILE),
        RENDER_JOB_ID: job.id,
        RENDER_ATTEMPT: String(job.attempt),
        RENDER_PRIORITY: job.priority,
        ...(gpus && { CUDA_VISIBLE_DEVICES: gpus[job.slot] }),
      };
      const stdio = await streams.open(folder, options.stdin ? file : devNull, (channel, chunk) => {
        watch.take(channel, chunk);
        // A full disk costs the log, and not the render.
        if (log) Promise.try(() => writeSync(log.fd, chunk)).catch(() => {});
      });
      const startedAt = performance.now();
      const child = spawn(program, args, { env, detached: true, stdio });
      if (child.pid === undefined) throw (await once(child, 'error'))[0];
      guard.watch(child.pid);
      return [child, { root: child.pid, mark: guard.environment.RENDER_ROUTER_GUARD, folder, startedAt }];
    };
    const [child, family] = await start().catch((error: unknown) => {
      throw (error as NodeJS.ErrnoException).code === 'E2BIG'
        ? new PermanentError("The job's values are too long for a command line.")
        : new CannotStartError(`Cannot start ${program}: ${messageOf(error)}.`);
    });
    const exited = once(child, 'exit');
    await untilAborted(exited, AbortSignal.any([job.signal, watch.failed.signal]));
    watch.stopClock();
    // Also after a normal exit: nothing of a job may stay behind on its slot.
    await endFamily(family, KILL_AFTER_MS);
    await exited;
    streams.close();
    job.output.end();

    const [exitCode, signal] = [child.exitCode ?? undefined, child.signalCode ?? undefined];
    const unwritten = exitCode === 0 ? await checkFiles() : undefined;
    const byExit =
      exitCode === 0
        ? unwritten && `exited with 0, but ${unwritten}`
        : signal
          ? `was ended by ${signal}`
          : `exited with ${exitCode}`;
    const wrong = (watch.failed.signal.reason as string | undefined) ?? byExit;
    if (wrong === undefined) return await readResult(join(family.folder, RESULT_FILE));
    throw new (exitCode === PERMANENT_FAILURE ? PermanentError : Error)(`${program} ${wrong}.`, {
      cause: new CommandExit({ exitCode, signal }),
    });
  };
}
