import { Option } from '@commander-js/extra-typings';
import { followLog, logOf } from '../operations/logs.ts';
import { brokerCommand, wholeNumber } from './options.ts';
import { answer, print, warn, writeOut } from './output.ts';
import { withBroker } from './with-broker.ts';

const show = (text: string): void => print(text.replace(/\n$/, '').replaceAll('\t', '  '));

export const command = brokerCommand('logs', "print the end of a job's output")
  .argument('<id>')
  .option('--attempt <number>', 'an earlier attempt (default: the last)', wholeNumber(1, 1e6))
  .addOption(new Option('-f, --follow', 'go on until the job has ended').conflicts('attempt'))
  .action((id, options) =>
    withBroker(options, 'operator', async (broker) => {
      if (options.follow) {
        for await (const text of followLog(broker, id))
          if (options.json) await writeOut(`${JSON.stringify({ text })}\n`);
          else show(text);
        return;
      }
      const log = await logOf(broker, id, options.attempt);
      if (options.json) answer(options, log, () => '');
      else if (log.text) show(log.text);
      else warn(`${id} is ${log.state}, and has printed nothing.`);
    }),
  );
