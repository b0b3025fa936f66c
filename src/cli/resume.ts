import { resumeStream } from '../farm/gate.ts';
import { brokerCommand } from './options.ts';
import { answer } from './output.ts';
import { withStream } from './with-stream.ts';

export const command = brokerCommand('resume', 'end a pause')
  .argument('<stream>')
  .action((stream, options) =>
    withStream(options, stream, async (broker) => {
      const isOpen = await resumeStream(broker, stream);
      const when = isOpen ? '' : ' Its jobs start once the router has finished moving some of them.';
      answer(options, { stream, paused: false }, () => `${stream} is resumed.${when}`);
    }),
  );
