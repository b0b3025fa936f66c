import { UnreachableError } from '../job/errors.ts';
import { count, grouped } from '../text/text.ts';
import { JobRefusedError, type Placement } from '../submit/draft.ts';
import type { Receipt } from '../submit/receipt.ts';
import type { JobEnd } from '../submit/wait.ts';
import { EXIT, print, warn } from './output.ts';

type Accepted = Placement & Partial<Receipt> & Partial<JobEnd>;
export type Result = Accepted | Error;

/** One job of the input, and what became of it. */
interface Entry {
  file: string;
  line: number;
  result: Result;
}

interface Options {
  json?: boolean;
  dryRun?: boolean;
  wait?: boolean;
}

function acceptedOf(entries: Entry[]): Accepted[] {
  return entries.flatMap(({ result }) => (result instanceof Error ? [] : result));
}

function receiptLine({ id, stream, priority, duplicate, state, warning }: Accepted, { dryRun }: Options): string {
  if (!duplicate) return `${id} ${dryRun ? 'would go to' : 'accepted for'} ${stream} (${priority})`;
  const notes = `${state ? `, which is ${state}` : ''}${warning ? `; ${warning}` : ''}`;
  return `${id} is a duplicate of a job already accepted for ${stream} (${priority})${notes}`;
}

function jsonLine({ file, line, result }: Entry): string {
  const facts =
    result instanceof JobRefusedError
      ? { reason: result.reason, detail: result.detail }
      : result instanceof Error
        ? { error: result.message }
        : result;
  return `${JSON.stringify({ file, line, ...facts })}\n`;
}

/** Neighbours with the same problem share a line, since a wrong option gives it to every job. */
function problemLines(entries: Entry[]): string[] {
  const runs: { file: string; first: number; last: number; problem: string | undefined }[] = [];
  for (const { file, line, result } of entries) {
    const problem = result instanceof Error ? result.message : undefined;
    const run = runs.at(-1);
    if (run?.file === file && run.problem === problem) run.last = line;
    else runs.push({ file, first: line, last: line, problem });
  }
  return runs.flatMap(({ file, first, last, problem }) =>
    problem === undefined ? [] : `${file}:${first}${last > first ? `-${last}` : ''}: ${problem}`,
  );
}

/** What is known as soon as the jobs are sent. */
export function reportReceipts(entries: Entry[], options: Options): void {
  const accepted = acceptedOf(entries);
  if (!options.json && accepted.length > 0) print(accepted.map((job) => receiptLine(job, options)).join('\n'));
  const lastOfEachStream = new Map(accepted.filter(({ duplicate }) => !duplicate).map((job) => [job.stream, job]));
  for (const { warning } of lastOfEachStream.values()) if (warning) warn(`warning: ${warning}`);

  const refused = entries.length - accepted.length;
  if (refused === 0) return;
  warn(problemLines(entries).join('\n'));
  if (accepted.length === 0 || options.dryRun) return;
  warn(
    `${count(refused, 'job')} of ${entries.length} not accepted. Mend them, and submit only those: a job that has ended would run again.`,
  );
}

/** What is known after any wait. It sets the exit code. */
export function reportEnds(entries: Entry[], { json, wait }: Options): void {
  const accepted = acceptedOf(entries);
  const undone = wait ? accepted.filter(({ outcome }) => outcome !== 'done') : [];
  if (json) process.stdout.write(entries.map(jsonLine).join(''));
  else if (wait) {
    const lines = undone.map(({ id, outcome, detail }) => `${id} ${outcome}${detail ? `: ${detail}` : ''}`);
    const total = `${grouped(accepted.length - undone.length)} of ${count(accepted.length, 'job')} done.`;
    print([...lines, total].join('\n'));
  }
  if (entries.some(({ result }) => result instanceof UnreachableError)) process.exitCode = EXIT.unreachable;
  else if (accepted.length < entries.length || undone.length > 0) process.exitCode = EXIT.no;
}
