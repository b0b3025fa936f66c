import { withEnvironment } from '../nats/options.ts';
import { loadFarm } from '../config/load.ts';
import { count, grouped } from '../text/text.ts';
import { type Preview, preview } from '../operations/diff.ts';
import { brokerCommand, routesOption, wholeNumber } from './options.ts';
import { answer } from './output.ts';
import { progressBar } from './progress-bar.ts';
import { withBroker } from './with-broker.ts';

function describe({ revision, changes, jobsChecked, jobsMoved, moves, warnings, conflicts }: Preview): string {
  return [
    changes.length > 0 ? `Against revision ${revision}:` : `No change against revision ${revision}.`,
    ...changes.map((change) => `  ${change}`),
    `${grouped(jobsMoved)} of the last ${count(jobsChecked, 'job')} would go elsewhere.`,
    ...moves.map(
      ({ from, to, jobs, examples }) => `  ${from} → ${to}: ${count(jobs, 'job')}, such as ${examples.join(', ')}`,
    ),
    ...warnings.map((warning) => `warning: ${warning}`),
    ...conflicts.map((conflict) => `error: ${conflict}`),
  ].join('\n');
}

export const command = brokerCommand('diff', 'preview an edit of the routes file against the running farm')
  .argument('[file]', 'the same as --routes')
  .addOption(routesOption)
  .option('--last <jobs>', 'how many of the newest jobs to try', wholeNumber(0, 1e9), 100_000)
  .action(async (file, options) => {
    const farm = await loadFarm(file ?? options.routes, withEnvironment(options).namespace);
    await withBroker({ ...options, namespace: farm.namespace }, 'operator', async (broker) => {
      const bar = progressBar('Trying recent jobs');
      const result = await preview(broker, farm, { most: options.last, onProgress: bar.update }).finally(bar.stop);
      answer(options, result, () => describe(result), result.conflicts.length === 0);
    });
  });
