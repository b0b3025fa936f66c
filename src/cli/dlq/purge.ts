import { createInterface } from 'node:readline/promises';
import { groupLetters } from '../../operations/dead-letters/list.ts';
import { removeLetters } from '../../records/remove-letters.ts';
import { FarmError, UsageError } from '../../job/errors.ts';
import { count } from '../../text/text.ts';
import { answer } from '../output.ts';
import { withBroker } from '../with-broker.ts';
import { filteringCommand, openLetters, requireFilter } from './filter.ts';

async function confirm(question: string): Promise<boolean> {
  if (!process.stdin.isTTY) throw new UsageError(`${question} There is no terminal to ask on: add --yes.`);
  const prompt = createInterface({ input: process.stdin, output: process.stderr });
  const reply = await prompt.question(`${question} [y/N] `).catch(() => '');
  prompt.close();
  return /^y(?:es)?$/i.test(reply.trim());
}

export const purge = filteringCommand('purge', 'delete dead letters for good')
  .option('-y, --yes', 'do not ask first')
  .action(async (ids, options) => {
    requireFilter(ids, options);
    await withBroker(options, 'operator', async (broker) => {
      const { select, reportUnmatched } = await openLetters(broker, ids, options);
      const total = options.yes ? 0 : (await groupLetters(select(), 0)).total;
      if (total > 0 && !(await confirm(`Delete ${count(total, 'dead letter')} for good?`)))
        throw new FarmError('Nothing was deleted.');
      let purged = 0;
      for await (const { letters } of select()) {
        await removeLetters(broker, letters);
        purged += letters.length;
      }
      answer(options, { purged }, () => `Deleted ${count(purged, 'dead letter')}.`);
      reportUnmatched();
    });
  });
