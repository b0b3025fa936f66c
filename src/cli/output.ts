import { FarmError, messageOf, UnreachableError, UsageError } from '../job/errors.ts';
import type { JobEnd } from '../submit/wait.ts';
import { count, grouped, printable } from '../text/text.ts';

export const EXIT = { fine: 0, no: 1, usage: 2, unreachable: 3 } as const;

/** Keeps line breaks, and nothing else that a terminal would act on. */
function forTerminal(text: string): string {
  return `${text
    .split('\n')
    .map((line) => printable(line, Infinity))
    .join('\n')}\n`;
}

export function print(text: string): void {
  process.stdout.write(forTerminal(text));
}

export function warn(text: string): void {
  process.stderr.write(forTerminal(text));
}

/** Prints the answer as JSON or for people, and sets the exit code by whether it is a yes. */
export function answer(options: { json?: boolean }, data: unknown, text: () => string, yes = true): void {
  if (options.json) process.stdout.write(`${JSON.stringify(data)}\n`);
  else print(text());
  if (!yes) process.exitCode = EXIT.no;
}

export function reportFailure(error: unknown, json: boolean): void {
  const isBug = !(error instanceof FarmError) && (error instanceof TypeError || error instanceof RangeError);
  warn(isBug ? (error.stack ?? error.message) : messageOf(error));
  if (json) process.stdout.write(`${JSON.stringify({ error: messageOf(error) })}\n`);
  process.exitCode =
    error instanceof UsageError ? EXIT.usage : error instanceof UnreachableError ? EXIT.unreachable : EXIT.no;
}

/** Writes at the pace of whoever reads. False when they have left. */
export function writeOut(text: string): Promise<boolean> {
  return new Promise((resolve) => process.stdout.write(text, (error) => resolve(!error)));
}

/** After a wait: the jobs that are not done, a total, and the exit code. */
export function reportEnds(ends: Partial<JobEnd>[], { json }: { json?: boolean }): void {
  const undone = ends.filter(({ outcome }) => outcome !== 'done');
  const lines = undone.map(({ id, outcome, detail }) => `${id} ${outcome}${detail ? `: ${detail}` : ''}`);
  if (!json)
    print([...lines, `${grouped(ends.length - undone.length)} of ${count(ends.length, 'job')} done.`].join('\n'));
  if (undone.length > 0) process.exitCode ||= EXIT.no;
}
