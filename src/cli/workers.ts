import { drainHost, listWorkers, type Workers } from '../operations/workers.ts';
import { table } from '../text/table.ts';
import { duration, grouped, listOf, printable } from '../text/text.ts';
import { drainedText, workerState } from '../text/totals.ts';
import { brokerCommand } from './options.ts';
import { answer, warn } from './output.ts';
import { withBroker } from './with-broker.ts';

const FIGURES = ['SLOTS', 'DONE', 'FAILED'];

function workersText({ workers, drained }: Workers): string {
  const rows = workers.map(({ host, stream, slots, done, failed, drained: isDrained, sick, jobs }) => [
    printable(host),
    stream,
    ...[slots, done, failed].map((figure) => (figure === undefined ? '?' : grouped(figure))),
    workerState({ drained: isDrained, sick, jobs }),
    listOf(
      jobs.map(({ id, seconds }) => `${printable(id, 80)} (${duration(seconds)})`),
      4,
    ),
  ]);
  const absent = drained.filter((host) => !workers.some((worker) => worker.host.toLowerCase() === host));
  const text =
    rows.length > 0 ? table(['HOST', 'STREAM', ...FIGURES, 'STATE', 'RUNNING'], rows, FIGURES) : 'No workers.';
  return absent.length > 0 ? `${text}\nDrained, with no worker running: ${listOf(absent)}.` : text;
}

const drainCommand = (name: 'drain' | 'undrain', description: string) =>
  brokerCommand(name, description)
    .argument('<host>')
    .option('--dry-run', 'say what runs there, and change nothing')
    .action((host, options) =>
      withBroker(options, 'operator', async (broker) => {
        const result = await drainHost(broker, host, name === 'drain', options.dryRun);
        if (result.warning) warn(`warning: ${result.warning}`);
        answer(options, result, () => drainedText(result));
      }),
    );

export const workerCommands = [
  brokerCommand('workers', 'show what runs where, and for how long').action((options) =>
    withBroker(options, 'operator', async (broker) => {
      const workers = await listWorkers(broker);
      answer(options, workers, () => workersText(workers));
    }),
  ),
  drainCommand('drain', "have a host's workers finish their jobs and take no more"),
  drainCommand('undrain', 'give a drained host jobs again'),
];
