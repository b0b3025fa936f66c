import { stripVTControlCharacters } from 'node:util';
import { OUTPUT_CHARACTERS } from '../job/failure.ts';

export type Channel = 'stdout' | 'stderr';

/** A longer line is cut into pieces, so that neither memory nor a pattern's time grows with it. */
const LINE_CHARACTERS = 4096;

/** A line as a terminal shows it: a carriage return starts it again, and a backspace takes back a character. */
function shown(raw: string): string {
  const text = stripVTControlCharacters(raw.split('\r').findLast((part) => part !== '') ?? '');
  if (!text.includes('\b')) return text;
  const kept: string[] = [];
  for (const character of text)
    if (character === '\b') kept.pop();
    else kept.push(character);
  return kept.join('');
}

/** The end of a job's output. Each stream keeps its own share, so a chatty one cannot push the other's error out. */
export class Output {
  /** Called with each line, and each state of a line that is drawn again. */
  onLine: ((line: string) => void) | undefined;
  private readonly channels = {
    stdout: { partial: '', size: 0, lines: [] as { text: string; number: number }[] },
    stderr: { partial: '', size: 0, lines: [] as { text: string; number: number }[] },
  };
  /** How many lines have ended. */
  private lines = 0;

  write(channel: Channel, text: string): void {
    const own = this.channels[channel];
    for (const [piece, end] of text.matchAll(PIECES).map((match) => [match[1] ?? '', match[2]] as const)) {
      const redrawn = own.partial.endsWith('\r');
      if (piece !== '') own.partial = redrawn ? piece : own.partial + piece;
      const isFull = own.partial.length >= LINE_CHARACTERS;
      if ((end || isFull) && (piece !== '' || !redrawn)) this.onLine?.(shown(own.partial));
      if (end === '\n' || isFull) this.endLine(channel);
      else if (end && !own.partial.endsWith('\r')) own.partial += '\r';
    }
  }

  /** The last line counts even with no line end. */
  end(): void {
    for (const channel of ['stdout', 'stderr'] as const)
      if (this.channels[channel].partial !== '') this.write(channel, '\n');
  }

  /** The lines in the order in which they came, from number `from` on. */
  since(from: number, ...channels: Channel[]): { text: string; next: number } {
    const lines = channels.flatMap((channel) => this.channels[channel].lines).filter(({ number }) => number >= from);
    return {
      text: lines
        .toSorted((a, b) => a.number - b.number)
        .map(({ text }) => text)
        .join(''),
      next: this.lines,
    };
  }

  text(...channels: Channel[]): string | undefined {
    return this.since(0, ...channels).text || undefined;
  }

  private endLine(channel: Channel): void {
    const own = this.channels[channel];
    const text = `${shown(own.partial)}\n`.slice(-OUTPUT_CHARACTERS);
    own.partial = '';
    own.lines.push({ text, number: this.lines++ });
    for (own.size += text.length; own.size > OUTPUT_CHARACTERS;) own.size -= own.lines.shift()?.text.length ?? own.size;
  }
}

const PIECES = new RegExp(`([^\\r\\n]{0,${LINE_CHARACTERS}})([\\r\\n])?`, 'g');
