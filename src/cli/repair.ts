import { repair } from '../operations/repair.ts';
import { count } from '../text/text.ts';
import { brokerCommand } from './options.ts';
import { answer } from './output.ts';
import { withBroker } from './with-broker.ts';

export const command = brokerCommand(
  'repair',
  "rebuild an incoming stream that the broker has disabled; needs the broker's administrator",
)
  .option('--dry-run', 'say what would be done')
  .action((options) =>
    withBroker(options, 'operator', async (broker) => {
      const { incoming } = broker.names;
      const result = await repair(broker, options.dryRun ?? false);
      const done = `${incoming} ${options.dryRun ? 'would be' : 'is'} rebuilt, with ${count(result.jobs, 'unrouted job')}.`;
      answer(options, result, () => (result.repaired ? done : `${incoming} is not disabled. Nothing was changed.`));
    }),
  );
