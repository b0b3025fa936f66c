import { setPaused } from '../operations/pause.ts';
import { brokerCommand } from './options.ts';
import { answer } from './output.ts';
import { withBroker } from './with-broker.ts';

const pauseCommand = (name: 'pause' | 'resume', description: string) =>
  brokerCommand(name, description)
    .argument('<stream>')
    .action((stream, options) =>
      withBroker(options, 'operator', async (broker) => {
        const { isOpen, ...result } = await setPaused(broker, stream, name === 'pause');
        const when = isOpen ? '' : ' Its jobs start once the router has finished moving some of them.';
        answer(options, result, () =>
          result.paused
            ? `${stream} is paused. Running jobs finish, and new ones wait.`
            : `${stream} is resumed.${when}`,
        );
      }),
    );

export const pauseCommands = [
  pauseCommand('pause', "start no more of a stream's jobs"),
  pauseCommand('resume', 'end a pause'),
];
