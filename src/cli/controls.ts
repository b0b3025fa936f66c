import type { BrokerOptions } from '../nats/options.ts';
import { control, priorityOf } from '../operations/control.ts';
import { isNarrowed, requireSelection, type Selection } from '../operations/selection.ts';
import type { Cancellation } from '../records/cancel.ts';
import type { Control } from '../records/questions.ts';
import { totalsLine } from '../text/totals.ts';
import { confirm, filteringCommand, IDS, selectionOf } from './filter.ts';
import { answer } from './output.ts';
import { progressBar } from './progress-bar.ts';
import { withBroker } from './with-broker.ts';

type Options = BrokerOptions & Selection & { json?: boolean; dryRun?: boolean; yes?: boolean };

function controlCommand(name: Control['action'], description: string) {
  return filteringCommand(name, description)
    .option('--dry-run', 'count, and change nothing')
    .option('-y, --yes', 'with --all, do not ask first');
}

function cancelledLine({ id, cancelled, known }: Cancellation): string[] {
  if (cancelled.length > 0) return [`${id} is cancelled (it was ${[...new Set(cancelled)].join(', ')}).`];
  return known ? [`${id} has already ended.`] : [];
}

async function run(what: Control, ids: string[], options: Options): Promise<void> {
  const selection = selectionOf(ids, options);
  requireSelection(selection);
  await withBroker(options, 'operator', async (broker) => {
    if (!isNarrowed(selection) && !options.yes && !options.dryRun)
      await confirm(`${totalsLine(what.action, await control(broker, what, selection, { dryRun: true }))} Go on?`);
    const bar = progressBar('Working');
    const result = await control(broker, what, selection, { dryRun: options.dryRun, onProgress: bar.update }).finally(
      bar.stop,
    );
    const lines = [
      ...(result.jobs ?? []).flatMap(cancelledLine),
      ...result.unknown.map((id) => `${id} is not known.`),
      totalsLine(what.action, result),
    ];
    answer(options, result, () => lines.join('\n'), result.unknown.length === 0 && result.skipped === 0);
  });
}

const plain = (action: Exclude<Control['action'], 'priority'>, description: string) =>
  controlCommand(action, description)
    .argument(...IDS)
    .action((ids, options) => run({ action }, ids, options));

export const controls = [
  plain('cancel', 'remove waiting jobs, and stop running ones'),
  plain('hold', 'keep jobs from starting until they are released'),
  plain('release', 'end a hold'),
  controlCommand('priority', "change open jobs' priority")
    .argument('<priority>', 'high, normal or low')
    .argument(...IDS)
    .action((to, ids, options) => run({ action: 'priority', to: priorityOf(to) }, ids, options)),
  plain('retry', 'run ended jobs again'),
];
