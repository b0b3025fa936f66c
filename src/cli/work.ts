import { InvalidArgumentError } from '@commander-js/extra-typings';
import { readDuration } from '../config/units.ts';
import { messageOf, UsageError } from '../job/errors.ts';
import { createLog } from '../service/logger.ts';
import { count, parseDecimal, quote } from '../text/text.ts';
import { commandHandler } from '../work/command.ts';
import { MAX_CONCURRENCY, startWorker } from '../work/worker.ts';
import { brokerCommand, pairs, repeated, wholeNumber } from './options.ts';
import { onStopSignal } from './signals.ts';

function cards(text: string): string[] {
  const names = text.split(',').map((name) => name.trim());
  if (names.every((name) => /^[\w/-]+$/.test(name)) && new Set(names).size === names.length) return names;
  throw new InvalidArgumentError('Name each card once, as in 0,1.');
}

function amounts(has: [string, string][] = []): Record<string, number> {
  return Object.fromEntries(
    has.map(([name, text], index) => {
      if (has.findIndex(([other]) => other === name) < index)
        throw new UsageError(`--has ${name} is given twice. Give what one slot has, once.`);
      const amount = parseDecimal(text);
      if (amount === undefined) throw new UsageError(`--has ${name} needs a number with no unit, not ${quote(text)}.`);
      return [name, amount];
    }),
  );
}

function pattern(text: string): RegExp {
  try {
    return new RegExp(text);
  } catch (error) {
    throw new InvalidArgumentError(`${messageOf(error)}.`);
  }
}

function progressPattern(text: string): RegExp {
  const groups = (new RegExp(`${pattern(text).source}|`).exec('')?.length ?? 1) - 1;
  if (groups === 0)
    throw new InvalidArgumentError(
      String.raw`Give one group for a percentage, or two for done and total, as in 'Sample (\d+)/(\d+)'.`,
    );
  return pattern(text);
}

function stallMs(text: string): number {
  const ms = readDuration(text);
  if (ms && ms < 2 ** 31) return ms;
  throw new InvalidArgumentError('Give a duration of up to 24 days, such as 10m.');
}

export const command = brokerCommand('work', "run a command for each of one stream's jobs")
  .usage('[options] <stream> -- <command...>')
  .showHelpAfterError('Put "--" before the command, as in: work render-print -- blender -b {scene}')
  .argument('<stream>')
  .argument('<command...>', 'after "--"; {scene} stands for that value of the job')
  .option('--has <name=amount>', 'what this machine has, such as vram_gb=48', pairs('='))
  .option('--concurrency <jobs>', 'jobs at once (default: 1)', wholeNumber(1, MAX_CONCURRENCY))
  .option('--gpus <cards>', 'one slot for each card, with CUDA_VISIBLE_DEVICES set, as in 0,1', cards)
  .option('--host <name>', "this machine's name (default: its hostname)")
  .option('--stdin', "give the command the job's bytes on standard input, which is otherwise empty")
  .option(
    '--expect <path>',
    'fail unless the attempt wrote this file; takes placeholders, and may be repeated',
    repeated(String),
  )
  .option('--fail-on <regex>', 'fail on a matching line of output; may be repeated', repeated(pattern))
  .option('--stall <duration>', 'fail after this long with no output', stallMs)
  .option(
    '--progress <regex>',
    'read progress from output: one group is a percentage, two are done and total',
    progressPattern,
  )
  .option('--log-dir <dir>', "keep each attempt's whole output in a file of its own")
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
      handler: commandHandler(words, { ...options, stallMs: options.stall, logDirectory: options.logDir }),
    });
    onStopSignal((times) => {
      if (times > 2) process.exit(1);
      log.info(
        {},
        times === 1 ? 'Finishing the running jobs. Signal again to hand them back.' : 'Handing the running jobs back.',
      );
      // A worker that failed to start is reported below.
      starting.then((worker) => worker.close({ handBack: times > 1 })).catch(() => {});
    }, true);
    const worker = await starting;
    log.info({ stream, slots: concurrency }, `Working on ${stream} with ${count(concurrency, 'slot')}.`);
    await worker.closed;
  });
