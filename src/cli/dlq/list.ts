import { type Group, groupLetters } from '../../operations/dead-letters/list.ts';
import { count, grouped, printable } from '../../text/text.ts';
import { wholeNumber } from '../options.ts';
import { answer } from '../output.ts';
import { withBroker } from '../with-broker.ts';
import { filteringCommand, openLetters } from './filter.ts';

function groupText({ reason, count: jobs, oldest, letters }: Group): string {
  const lines = letters.map(({ id, time, detail }) => `  ${id}  ${time}  ${printable(detail, 200)}`);
  const more = jobs > letters.length ? [`  and ${grouped(jobs - letters.length)} more`] : [];
  return [`${reason}: ${count(jobs, 'job')}, since ${oldest}`, ...lines, ...more].join('\n');
}

export const list = filteringCommand('list', 'group the dead letters by reason')
  .option('--limit <letters>', 'how many of the newest to show for each reason', wholeNumber(0, 1_000_000), 10)
  .action((ids, options) =>
    withBroker(options, 'operator', async (broker) => {
      const { select, reportUnmatched } = await openLetters(broker, ids, options);
      const result = await groupLetters(select(), options.limit);
      answer(options, result, () => result.reasons.map(groupText).join('\n') || 'No dead letters.');
      reportUnmatched();
    }),
  );
