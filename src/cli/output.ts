import { FarmError, messageOf, UnreachableError, UsageError } from '../job/errors.ts';
import { printable } from '../text/text.ts';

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
