import { httpOption, localCommand, wholeNumber } from './options.ts';
import { answer } from './output.ts';
import { stopSignal } from './signals.ts';

export const command = localCommand('demo', 'play a simulated render farm for a minute, on an embedded broker')
  .addOption(httpOption(0))
  .option('--port <port>', "the broker's port; 0 picks a free one", wholeNumber(0, 65_535), 0)
  .action(async (options) => {
    const say = (line: string): void => {
      const seconds = Math.round(performance.now() / 1000);
      answer(options, { seconds, line }, () => `${String(seconds).padStart(3)}s  ${line}`);
    };
    const { demo } = await import('../demo/demo.ts');
    await demo({ ...options, signal: stopSignal(), say });
  });
