import { resumeStream } from '../supervise/pause.ts';
import { brokerCommand } from './options.ts';
import { answer } from './output.ts';
import { withStream } from './with-stream.ts';

export const command = brokerCommand('resume', 'end a pause')
  .argument('<stream>')
  .action((stream, options) =>
    withStream(options, stream, async (broker) => {
      const resumed = await resumeStream(broker, stream);
      const busy = `The router is still moving jobs out of ${stream}. Resume it when that is done.`;
      answer(options, { stream, paused: !resumed }, () => (resumed ? `${stream} is resumed.` : busy), resumed);
    }),
  );
