import { explained } from '../nats/errors.ts';
import { readStatus } from '../observe/read-status.ts';
import { statusText } from './status-text.ts';
import { sleep } from '../system/async.ts';
import { brokerCommand } from './options.ts';
import { answer, EXIT, reportFailure } from './output.ts';
import { stopSignal } from './signals.ts';
import { withBroker } from './with-broker.ts';

const CLEAR_SCREEN = '\u001b[H\u001b[2J';

export const command = brokerCommand('status', 'show the farm; exit 1 while an alarm fires')
  .option('--watch', 'show it again every two seconds')
  .action((options) =>
    withBroker(options, 'operator', async (broker) => {
      const show = async (): Promise<void> => {
        const status = await readStatus(broker);
        if (options.watch && process.stdout.isTTY && !options.json) process.stdout.write(CLEAR_SCREEN);
        process.exitCode = EXIT.fine;
        answer(options, status, () => statusText(status), status.alarms.length === 0);
      };
      if (!options.watch) return show();
      process.stdout.on('error', () => process.exit());
      for (const signal = stopSignal(); !signal.aborted; await sleep(2000, signal)) {
        await show().catch((error: unknown) => reportFailure(explained(error), !!options.json));
      }
    }),
  );
