import { settingsOf } from '../broker/pool.ts';
import { Revisions } from '../broker/revisions.ts';
import { pauseStream } from '../supervise/pause.ts';
import { brokerCommand } from './options.ts';
import { answer } from './output.ts';
import { withBroker } from './with-broker.ts';

export const command = brokerCommand('pause', "start no more of a stream's jobs")
  .argument('<stream>')
  .action((stream, options) =>
    withBroker(options, 'operator', async (broker) => {
      settingsOf(await new Revisions(broker).active(), stream);
      await pauseStream(broker, stream);
      answer(options, { stream, paused: true }, () => `${stream} is paused. Running jobs finish, and new ones wait.`);
    }),
  );
