import { settingsOf } from '../broker/pool.ts';
import { Revisions } from '../broker/revisions.ts';
import { resumeStream } from '../supervise/pause.ts';
import { brokerCommand } from './options.ts';
import { answer } from './output.ts';
import { withBroker } from './with-broker.ts';

export const command = brokerCommand('resume', 'end a pause')
  .argument('<stream>')
  .action((stream, options) =>
    withBroker(options, 'operator', async (broker) => {
      const revisions = new Revisions(broker);
      settingsOf(await revisions.active(), stream);
      const resumed = await resumeStream(broker, revisions, stream);
      const busy = `The router is still moving jobs out of ${stream}. Resume it when that is done.`;
      answer(options, { stream, paused: !resumed }, () => (resumed ? `${stream} is resumed.` : busy), resumed);
    }),
  );
