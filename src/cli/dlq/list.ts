import { groupLetters, type ReasonGroup } from '../../operations/dead-letters/list.ts';
import { openLetters } from '../../operations/dead-letters/select.ts';
import { count, grouped, printable } from '../../text/text.ts';
import { filteringCommand, IDS, reportUnmatched, selectionOf } from '../filter.ts';
import { wholeNumber } from '../options.ts';
import { answer } from '../output.ts';
import { withBroker } from '../with-broker.ts';

function groupText({ reason, count: jobs, oldest, causes, letters }: ReasonGroup): string {
  const byCause = causes.map(({ cause, count: times, example }) => `  ${grouped(times)} like ${example}: ${cause}`);
  const lines = letters.map(({ id, time, detail }) => `  ${id}  ${time}  ${printable(detail, 200)}`);
  const more = jobs > letters.length ? [`  and ${grouped(jobs - letters.length)} more`] : [];
  return [
    `${reason}: ${count(jobs, 'job')}, since ${oldest}`,
    ...byCause,
    ...(lines.length > 0 ? [' The newest:'] : []),
    ...lines,
    ...more,
  ].join('\n');
}

export const list = filteringCommand('list', 'group the dead letters by reason and cause')
  .argument(...IDS)
  .option('--limit <letters>', 'how many of the newest to show for each reason', wholeNumber(0, 1_000_000), 10)
  .action((ids, options) =>
    withBroker(options, 'operator', async (broker) => {
      const letters = await openLetters(broker, selectionOf(ids, options));
      const result = await groupLetters(letters.select(), options.limit);
      answer(options, result, () => result.reasons.map(groupText).join('\n') || 'No dead letters.');
      reportUnmatched(letters);
    }),
  );
