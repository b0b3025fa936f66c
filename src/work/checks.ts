import { stat } from 'node:fs/promises';
import { StringDecoder } from 'node:string_decoder';
import { duration, printable } from '../text/text.ts';
import type { RunningJob } from './job.ts';
import type { Channel } from './output.ts';

/** What, beside its exit code, decides whether a command has done its job. */
export interface Checks {
  /** Files that it must write, with placeholders. */
  expect?: string[];
  failOn?: RegExp[];
  stallMs?: number;
  progress?: RegExp;
}

/** Undefined for a file that is not there. */
async function versionOf(path: string): Promise<{ version: string; isEmpty: boolean } | undefined> {
  // Whatever keeps it from being seen keeps it from being used.
  const found = await stat(path, { bigint: true }).catch(() => undefined);
  return (
    found && {
      version: `${found.ino} ${found.size} ${found.mtimeNs} ${found.ctimeNs}`,
      isEmpty: found.size === 0n || found.isDirectory(),
    }
  );
}

/** Notes the files as they are, and returns what says why they do not satisfy the attempt, if they do not. No clock is involved. */
export async function expectFiles(paths: string[]): Promise<() => Promise<string | undefined>> {
  const before = await Promise.all(paths.map(versionOf));
  return async () => {
    for (const [index, path] of paths.entries()) {
      const now = await versionOf(path);
      if (!now) return `did not write ${path}`;
      if (now.version === before[index]?.version) return `did not write ${path}, which is from before this attempt`;
      if (now.isEmpty) return `left ${path} empty`;
    }
    return undefined;
  };
}

/** One group is a percentage, and two are done and total. */
function fractionIn(line: string, pattern: RegExp): number {
  const [done = NaN, total = 100] = (pattern.exec(line)?.slice(1) ?? []).flatMap((group: string | undefined) =>
    group === undefined ? [] : Number(group.replace(',', '.')),
  );
  return total > 0 ? done / total : NaN;
}

/** Reads a command's output as it comes. `failed` aborts, with the reason in words, when the attempt must fail. */
export class OutputWatch {
  readonly failed = new AbortController();
  private readonly job: RunningJob;
  private stall: NodeJS.Timeout | undefined;
  private readonly decoders = { stdout: new StringDecoder(), stderr: new StringDecoder() };

  constructor(job: RunningJob, { failOn = [], stallMs, progress }: Checks) {
    this.job = job;
    if (stallMs)
      this.stall = setTimeout(() => this.failed.abort(`printed nothing for ${duration(stallMs / 1000)}`), stallMs);
    if (failOn.length === 0 && !progress) return;
    job.output.onLine = (line) => {
      if (failOn.some((pattern) => pattern.test(line))) this.failed.abort(`printed "${printable(line.trim(), 300)}"`);
      if (progress) job.progress(fractionIn(line, progress));
    };
  }

  take(channel: Channel, chunk: Buffer): void {
    this.stall?.refresh();
    this.job.output.write(channel, this.decoders[channel].write(chunk));
  }

  stopClock(): void {
    clearTimeout(this.stall);
    this.stall = undefined;
  }
}
