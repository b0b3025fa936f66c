import { pino } from 'pino';
import type { Log } from '../job/log.ts';
import { printable } from '../text/text.ts';

function forPeople(stream: NodeJS.WriteStream): Log {
  const at = (label: string) => (_: unknown, message: string) => {
    const lines = message.split('\n').map((line) => printable(line, 2000));
    stream.write(`${new Date().toTimeString().slice(0, 8)} ${label}${lines.join('\n         ')}\n`);
  };
  return { info: at(''), warn: at('warning: '), error: at('error: ') };
}

/** Plain lines on a terminal, and JSON lines anywhere else. */
export function createLog(stream: NodeJS.WriteStream, json = false): Log {
  if (stream.isTTY && !json) return forPeople(stream);
  return pino(
    { base: undefined, timestamp: pino.stdTimeFunctions.isoTime, formatters: { level: (level) => ({ level }) } },
    stream,
  );
}
