import { pauseStream } from '../farm/gate.ts';
import { brokerCommand } from './options.ts';
import { answer } from './output.ts';
import { withStream } from './with-stream.ts';

export const command = brokerCommand('pause', "start no more of a stream's jobs")
  .argument('<stream>')
  .action((stream, options) =>
    withStream(options, stream, async (broker) => {
      await pauseStream(broker, stream);
      answer(options, { stream, paused: true }, () => `${stream} is paused. Running jobs finish, and new ones wait.`);
    }),
  );
