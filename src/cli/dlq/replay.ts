import { isReason } from '../../job/reasons.ts';
import { type Forecast, replayDeadLetters, type Replayed } from '../../operations/dead-letters/replay.ts';
import { openLetters } from '../../operations/dead-letters/select.ts';
import { requireSelection } from '../../operations/selection.ts';
import { replayedLines, replayPlace } from '../../text/totals.ts';
import { filteringCommand, IDS, reportUnmatched, selectionOf } from '../filter.ts';
import { pairs, wholeNumber } from '../options.ts';
import { answer } from '../output.ts';
import { progressBar } from '../progress-bar.ts';
import { withBroker } from '../with-broker.ts';

function replayText(result: Replayed & { jobs?: Forecast[] }): string {
  const fates = (result.jobs ?? []).map(
    (job) => `${job.id} ${'to' in job ? `→ ${replayPlace(job.to)}` : `would stay: ${job.stays}`}`,
  );
  return [...fates, ...replayedLines(result, result.jobs !== undefined)].join('\n');
}

export const replay = filteringCommand('replay', 'submit dead letters again, under the current rules')
  .argument(...IDS)
  .option('--dry-run', 'show where each would go now')
  .option('--set <field=value>', 'change one value of each job; may be repeated', pairs('='))
  .option('--rate <jobs>', 'most jobs a second', wholeNumber(1, 1e9))
  .action(async (ids, options) => {
    if (!options.dryRun) requireSelection(selectionOf(ids, options));
    await withBroker(options, 'operator', async (broker) => {
      const letters = await openLetters(broker, selectionOf(ids, options));
      const bar = progressBar('Replaying');
      const result = await replayDeadLetters(broker, letters, { ...options, onProgress: bar.update }).finally(bar.stop);
      const allWillRun = result.stayed === result.superseded && !Object.keys(result.destinations).some(isReason);
      answer(options, result, () => replayText(result), allWillRun);
      reportUnmatched(letters);
    });
  });
