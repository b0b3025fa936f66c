import { InvalidArgumentError } from '@commander-js/extra-typings';
import { UsageError } from '../job/errors.ts';
import { count, parseDecimal, quote } from '../text/text.ts';
import { createLog } from '../service/logger.ts';
import { commandHandler } from '../work/command.ts';
import { MAX_CONCURRENCY, startWorker } from '../work/worker.ts';
import { brokerCommand, pairs, wholeNumber } from './options.ts';
import { onStopSignal } from './signals.ts';

function cards(text: string): string[] {
  const names = text.split(',').map((name) => name.trim());
  if (names.every((name) => /^[\w/-]+$/.test(name)) && new Set(names).size === names.length) return names;
  throw new InvalidArgumentError('Name each card once, as in 0,1.');
}

function amounts(has: [string, string][] = []): Record<string, number> {
  return Object.fromEntries(
    has.map(([name, text]) => {
      const amount = parseDecimal(text);
      if (amount === undefined) throw new UsageError(`--has ${name} needs a number with no unit, not ${quote(text)}.`);
      return [name, amount];
    }),
  );
}

export const command = brokerCommand('work', "run a command for each of one stream's jobs")
  .usage('[options] <stream> -- <command...>')
  .showHelpAfterError('Put "--" before the command, as in: work render-print -- blender -b {scene}')
  .argument('<stream>')
  .argument('<command...>', 'after "--"; {scene} stands for that value of the job')
  .option('--has <name=amount>', 'what this machine has, such as vram_gb=48', pairs('='))
  .option('--concurrency <jobs>', 'jobs at once (default: 1)', wholeNumber(1, MAX_CONCURRENCY))
  .option('--gpus <cards>', 'one slot for each card, with CUDA_VISIBLE_DEVICES set, as in 0,1', cards)
  .action(async (stream, words, options) => {
    const { gpus, concurrency = gpus?.length ?? 1 } = options;
    if (gpus && concurrency !== gpus.length)
      throw new UsageError('--gpus gives one slot for each card. Leave out --concurrency.');
    // Standard output is the command's.
    const log = createLog(process.stderr, options.json);
    const starting = startWorker({
      ...options,
      stream,
      concurrency,
      has: amounts(options.has),
      log,
      handler: commandHandler(words, gpus),
    });
    onStopSignal((times) => {
      if (times > 2) process.exit(1);
      log.info(
        {},
        times === 1 ? 'Finishing the running jobs. Signal again to hand them back.' : 'Handing the running jobs back.',
      );
      starting.then((worker) => worker.close({ handBack: times > 1 })).catch(() => {});
    });
    const worker = await starting;
    log.info({ stream, slots: concurrency }, `Working on ${stream} with ${count(concurrency, 'slot')}.`);
    await worker.closed;
  });
