import { createInterface } from 'node:readline/promises';
import { FarmError, UsageError } from '../job/errors.ts';
import type { Letters } from '../operations/dead-letters/select.ts';
import type { Selection } from '../operations/selection.ts';
import { listOf, quote } from '../text/text.ts';
import { brokerCommand, repeated } from './options.ts';
import { EXIT, warn } from './output.ts';

/** A command with the one filter, but for its ids. */
export function filteringCommand(name: string, description: string) {
  return brokerCommand(name, description)
    .option('--where <selector>', 'only jobs that match, as in "shot = \'sh010\'"')
    .option('--state <state>', 'only this state; may be repeated', repeated(String))
    .option('--stream <stream>', 'only this stream; may be repeated', repeated(String))
    .option('--reason <reason>', 'only this dead-letter reason; may be repeated', repeated(String))
    .option('--since <when>', 'only since then, as in 2h or 2027-01-02T15:00Z')
    .option('--all', 'every job');
}

export const IDS = ['[ids...]', 'only these jobs'] as const;

export function selectionOf(ids: string[], { where, state, stream, reason, since, all }: Selection): Selection {
  return { ids: ids.length > 0 ? ids : undefined, where, state, stream, reason, since, all };
}

/** Throws unless the user agrees. */
export async function confirm(question: string): Promise<void> {
  if (!process.stdin.isTTY) throw new UsageError(`${question} There is no terminal to ask on: add --yes.`);
  const prompt = createInterface({ input: process.stdin, output: process.stderr });
  // Ctrl-C and Ctrl-D are a no.
  const reply = await prompt.question(`${question} [y/N] `).catch(() => '');
  prompt.close();
  if (!/^y(?:es)?$/i.test(reply.trim())) throw new FarmError('Nothing was changed.');
}

/** Once the letters are read: names the ids that selected none, and makes the command's answer a no. */
export function reportUnmatched({ unmatched }: Letters): void {
  if (unmatched.size === 0) return;
  warn(`No dead letter matches ${listOf([...unmatched].map((id) => quote(id)))}.`);
  process.exitCode = EXIT.no;
}
