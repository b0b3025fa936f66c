import { purgeLetters } from '../../operations/dead-letters/purge.ts';
import { openLetters } from '../../operations/dead-letters/select.ts';
import { requireSelection } from '../../operations/selection.ts';
import { count } from '../../text/text.ts';
import { purgedText } from '../../text/totals.ts';
import { confirm, filteringCommand, IDS, reportUnmatched, selectionOf } from '../filter.ts';
import { answer } from '../output.ts';
import { withBroker } from '../with-broker.ts';

export const purge = filteringCommand('purge', 'delete dead letters for good')
  .argument(...IDS)
  .option('--dry-run', 'count, and delete nothing')
  .option('-y, --yes', 'do not ask first')
  .action(async (ids, options) => {
    const { dryRun = false } = options;
    requireSelection(selectionOf(ids, options));
    await withBroker(options, 'operator', async (broker) => {
      const letters = await openLetters(broker, selectionOf(ids, options));
      const total = options.yes || dryRun ? 0 : await purgeLetters(broker, letters, true);
      if (total > 0) await confirm(`Delete ${count(total, 'dead letter')} for good?`);
      const purged = await purgeLetters(broker, letters, dryRun);
      answer(options, { purged }, () => purgedText(purged, dryRun));
      reportUnmatched(letters);
    });
  });
