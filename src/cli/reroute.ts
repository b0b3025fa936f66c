import { carryOut, requireRouter, type MoveTally } from '../records/orders.ts';
import { isReason } from '../job/reasons.ts';
import { count } from '../text/text.ts';
import { brokerCommand } from './options.ts';
import { answer } from './output.ts';
import { progressBar } from './progress-bar.ts';
import { withStream } from './with-stream.ts';

const seen = ({ moved, stayed }: MoveTally): number => Object.values(moved).reduce((sum, jobs) => sum + jobs, stayed);

export const command = brokerCommand('reroute', "send a stream's waiting jobs through the current rules")
  .argument('<stream>')
  .action((stream, options) =>
    withStream(options, stream, async (broker) => {
      await requireRouter(broker);
      const bar = progressBar('Rerouting');
      const { moved, stayed, revision } = await carryOut(broker, { kind: 'reroute', stream }, (tally) =>
        bar.update(seen(tally), tally.total),
      ).finally(bar.stop);
      const lines = Object.entries(moved).map(
        ([destination, jobs]) =>
          `${count(jobs, 'job')} ${isReason(destination) ? 'dead-lettered as' : 'moved to'} ${destination}.`,
      );
      answer(options, { stream, moved, stayed, revision }, () =>
        [
          ...lines,
          `${count(stayed, 'job')} stayed in ${stream}.`,
          ...(revision ? [`The rules were revision ${revision}.`] : []),
        ].join('\n'),
      );
    }),
  );
