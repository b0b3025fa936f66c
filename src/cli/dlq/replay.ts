import { isReason } from '../../job/reasons.ts';
import { type Forecast, forecastReplay, orderReplay, type Replayed } from '../../operations/dead-letters/replay.ts';
import { SUBMITTED_AGAIN } from '../../records/copies.ts';
import { editOf } from '../../rules/edit.ts';
import { count, grouped } from '../../text/text.ts';
import { pairs, wholeNumber } from '../options.ts';
import { answer } from '../output.ts';
import { progressBar } from '../progress-bar.ts';
import { withBroker } from '../with-broker.ts';
import { filteringCommand, openLetters, requireFilter } from './filter.ts';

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
  .option('--dry-run', 'show where each would go now')
  .option('--set <field=value>', 'change one value of each job; may be repeated', pairs('='))
  .option('--rate <jobs>', 'most jobs a second', wholeNumber(1, 1e9))
  .action(async (ids, options) => {
    if (!options.dryRun) requireFilter(ids, options);
    await withBroker(options, 'operator', async (broker) => {
      const { rules, created, toRead, select, reportUnmatched } = await openLetters(broker, ids, options);
      const edits = (options.set ?? []).map(([name, value]) => editOf(name, value, rules.farm));
      const bar = progressBar('Replaying');
      const result = options.dryRun
        ? await forecastReplay(broker, select(), edits, rules)
        : await orderReplay(broker, select(), {
            edits,
            rate: options.rate,
            created,
            onProgress: (read) => bar.update(read, toRead),
          }).finally(bar.stop);
      const allWillRun = result.stayed === result.superseded && !Object.keys(result.destinations).some(isReason);
      answer(options, result, () => replayText(result), allWillRun);
      reportUnmatched();
    });
  });
