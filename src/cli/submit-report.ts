import { UnreachableError } from '../job/errors.ts';
import { count, grouped } from '../job/text.ts';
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

function receiptLine({ id, stream, priority, duplicate }: Accepted, { dryRun }: Options): string {
  const what = dryRun ? 'would go to' : duplicate ? 'is a duplicate of a job already accepted for' : 'accepted for';
  return `${id} ${what} ${stream} (${priority})${duplicate ? ', which may have ended. --again sends it anew.' : ''}`;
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

/** What is known as soon as the jobs are sent. */
export function reportReceipts(entries: Entry[], options: Options): void {
  const accepted = acceptedOf(entries);
  if (!options.json && accepted.length > 0) print(accepted.map((job) => receiptLine(job, options)).join('\n'));
  const lastOfEachStream = new Map(accepted.filter(({ duplicate }) => !duplicate).map((job) => [job.stream, job]));
  for (const { warning } of lastOfEachStream.values()) if (warning) warn(`warning: ${warning}`);

  const problems = entries.flatMap(({ file, line, result }) =>
    result instanceof Error ? `${file}:${line}: ${result.message}` : [],
  );
  if (problems.length === 0) return;
  warn(problems.join('\n'));
  if (accepted.length === 0 || options.dryRun) return;
  warn(
    `${count(problems.length, 'job')} of ${entries.length} not accepted. Mend them and submit again: the others will count as duplicates.`,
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
