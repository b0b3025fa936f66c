import { cancel } from '../operations/cancel.ts';
import type { Cancellation } from '../records/cancel.ts';
import { brokerCommand } from './options.ts';
import { answer } from './output.ts';
import { withBroker } from './with-broker.ts';

function describe({ id, cancelled, known }: Cancellation): string {
  if (cancelled.length > 0) return `${id} is cancelled (it was ${[...new Set(cancelled)].join(', ')}).`;
  return known ? `${id} has already ended.` : `${id} is not known.`;
}

export const command = brokerCommand('cancel', 'remove waiting jobs, and stop running ones')
  .argument('<ids...>')
  .action((ids, options) =>
    withBroker(options, 'operator', async (broker) => {
      const jobs = await cancel(broker, ids);
      answer(
        options,
        { jobs },
        () => jobs.map(describe).join('\n'),
        jobs.every(({ cancelled }) => cancelled.length > 0),
      );
    }),
  );
