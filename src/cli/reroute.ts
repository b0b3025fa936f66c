import { rerouteStream } from '../operations/reroute.ts';
import type { MoveTally } from '../records/orders.ts';
import { reroutedText } from '../text/totals.ts';
import { confirm, filteringCommand, IDS, selectionOf } from './filter.ts';
import { answer, warn } from './output.ts';
import { progressBar } from './progress-bar.ts';
import { withBroker } from './with-broker.ts';

const seen = ({ moved, stayed }: MoveTally): number => Object.values(moved).reduce((sum, jobs) => sum + jobs, stayed);

export const command = filteringCommand('reroute', "send a stream's waiting jobs through the current rules")
  .argument('<stream>')
  .argument(...IDS)
  .option('--dry-run', 'count, and change nothing')
  .option('-y, --yes', 'do not ask before jobs leave a paused stream')
  .action((stream, ids, options) =>
    withBroker(options, 'operator', async (broker) => {
      const bar = progressBar('Rerouting');
      let told = '';
      const result = await rerouteStream(broker, stream, selectionOf(ids, options), {
        dryRun: options.dryRun,
        onProgress: (tally) => bar.update(seen(tally), tally.total),
        async onLeavingPause(warning) {
          bar.stop();
          warn(`warning: ${(told = warning)}`);
          if (process.stdin.isTTY && !options.yes && !options.dryRun) await confirm('Go on?');
        },
      }).finally(bar.stop);
      for (const warning of result.warnings) if (!told.includes(warning)) warn(`warning: ${warning}`);
      answer(options, result, () => reroutedText(result));
    }),
  );
