import { isReason } from '../../job/reasons.ts';
import { type Forecast, replayDeadLetters, type Replayed } from '../../operations/dead-letters/replay.ts';
import { openLetters } from '../../operations/dead-letters/select.ts';
import { requireSelection } from '../../operations/selection.ts';
import { SUBMITTED_AGAIN } from '../../records/copies.ts';
import { count, grouped } from '../../text/text.ts';
import { filteringCommand, IDS, reportUnmatched, selectionOf } from '../filter.ts';
import { pairs, wholeNumber } from '../options.ts';
import { answer } from '../output.ts';
import { progressBar } from '../progress-bar.ts';
import { withBroker } from '../with-broker.ts';

function replayText({ replayed, destinations, stayed, superseded, jobs }: Replayed & { jobs?: Forecast[] }): string {
  const place = (to: string): string => (isReason(to) ? `the dead-letter stream again (${to})` : to);
  return [
    ...(jobs ?? []).map((job) => `${job.id} ${'to' in job ? `→ ${place(job.to)}` : `would stay: ${job.stays}`}`),
    `${count(replayed, 'job')} ${jobs ? 'would be ' : ''}replayed.`,
    ...Object.entries(destinations).map(([to, amount]) => `  ${grouped(amount)} to ${place(to)}`),
    ...(superseded > 0
      ? [`${count(superseded, 'letter')} left out: ${SUBMITTED_AGAIN}. Purge what is no longer needed.`]
      : []),
    ...(stayed > superseded
      ? [`${count(stayed - superseded, 'letter')} cannot be replayed${jobs ? '' : ': --dry-run says why'}.`]
      : []),
  ].join('\n');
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
