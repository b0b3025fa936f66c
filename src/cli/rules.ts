import { Command } from '@commander-js/extra-typings';
import { type RulesChange, rulesLog, rulesText } from '../operations/rules.ts';
import { brokerCommand, wholeNumber } from './options.ts';
import { answer, writeOut } from './output.ts';
import { withBroker } from './with-broker.ts';

function changeText({ number, time, host, isActive, changes }: RulesChange): string {
  return [
    `Revision ${number}${isActive ? ' (in force)' : ''}, ${time}, from ${host}`,
    ...(changes ?? []).map((change) => `  ${change}`),
  ].join('\n');
}

const log = brokerCommand('log', 'list what changed in the rules, when and from which host')
  .option('--limit <revisions>', 'how many of the newest', wholeNumber(1, 200), 20)
  .action((options) =>
    withBroker(options, 'operator', async (broker) => {
      const revisions = await rulesLog(broker, options.limit);
      answer(options, { revisions }, () => revisions.map(changeText).join('\n') || 'No revision is logged yet.');
    }),
  );

const show = brokerCommand('show', "print a revision's routes.yaml, which can be saved to undo an edit")
  .argument('[revision]', 'its number (default: the one in force)', wholeNumber(1, 1e9))
  .action((number, options) =>
    withBroker(options, 'operator', async (broker) => {
      const found = await rulesText(broker, number);
      if (options.json || process.stdout.isTTY)
        answer(options, found, () => found.text.replaceAll('\r\n', '\n').trimEnd());
      else await writeOut(found.text);
    }),
  );

export const command = new Command('rules').description('the history of the rules').addCommand(log).addCommand(show);
