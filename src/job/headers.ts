import { UsageError } from './errors.ts';
import { quote } from '../text/text.ts';

/**
 * Header blocks are held as latin1 strings, one character a byte. A submitter's headers thus pass on unchanged
 * whatever their encoding, and a block's length is its size on the wire.
 */
export const HEADER = {
  messageId: 'Nats-Msg-Id',
  jobId: 'Render-Job-Id',
  route: 'Render-Route',
  ticket: 'Render-Ticket',
  attempts: 'Render-Attempts',
  reason: 'Render-Reason',
  detail: 'Render-Detail',
  from: 'Render-From',
  priority: 'Render-Priority',
  host: 'Render-Host',
  exitCode: 'Render-Exit-Code',
  signal: 'Render-Signal',
  stdout: 'Render-Stdout',
  stderr: 'Render-Stderr',
  history: 'Render-History',
  lost: 'Render-Lost',
  bodyAt: 'Render-Body-At',
  headersAt: 'Render-Headers-At',
  /** The id that a submission keeps from an earlier one. */
  keptId: 'Render-Replay-Of',
  /** The ticket of the dead job that a submission replays. */
  replays: 'Render-Replays',
  /** In a fair stream, whose turn the job takes. */
  turn: 'Render-Turn',
  digest: 'Render-Digest',
  expectedLast: 'Nats-Expected-Last-Sequence',
} as const;

const PREAMBLE = 'NATS/1.0\r\n';
export const MAX_HEADER_BYTES = 65_535;
export const EMPTY_BLOCK_BYTES = PREAMBLE.length + 2;

const NOT_ASCII = /[\u0080-\uffff]/;
const LINE = /[!-9;-~]+:[^\r\n]*\r\n/y;
const RESERVED = /^(?:nats|render)-/i;

function fromWire(value: string): string {
  return NOT_ASCII.test(value) ? Buffer.from(value, 'latin1').toString() : value;
}

/** `value` must hold no line break: pass users' text through `printable` first. */
export function toWire(value: string): string {
  return NOT_ASCII.test(value) ? Buffer.from(value).toString('latin1') : value;
}

export function headerLine(name: string, value: string): string {
  return `${name}: ${toWire(value)}\r\n`;
}

/** Lines for the entries that have a value. */
export function headerLines(entries: Record<string, string | number | undefined>): string {
  return Object.entries(entries)
    .map(([name, value]) => (value === undefined ? '' : headerLine(name, String(value))))
    .join('');
}

export function headerBlock(lines: string): string {
  return lines === '' ? '' : `${PREAMBLE}${lines}\r\n`;
}

/** The broker's and the router's headers, which are not passed on. */
export function isReservedHeader(name: string): boolean {
  return RESERVED.test(name);
}

export function isValidHeader(name: string, value: string): boolean {
  return /^[!-9;-~]+$/.test(name) && !/[\r\n]/.test(value);
}

/** For a header that a user gives. */
export function checkedHeaderLine(name: string, value: string): string {
  if (isValidHeader(name, value)) return headerLine(name, value);
  throw new UsageError(`The header ${quote(name)} needs an ASCII name with no spaces, and a value of one line.`);
}

const LINE_STARTS = new Map<string, string>();

/** Finds the last header of exactly this name without parsing the rest: for headers that we or the broker wrote. */
export function headerValue(block: string, name: string): string | undefined {
  let lineStart = LINE_STARTS.get(name);
  if (lineStart === undefined) LINE_STARTS.set(name, (lineStart = ['\r\n', name, ':'].join('')));
  const at = block.lastIndexOf(lineStart);
  if (at < 0) return undefined;
  const start = at + name.length + 3;
  return fromWire(block.slice(start, block.indexOf('\r\n', start))).trim();
}

/** A header block, read in one pass. */
export class Headers {
  /** The lines that travel with the job: all but `Nats-*` and `Render-*`. */
  readonly ownLines: string = '';
  /** The first line that is not a header, if any. Then none counts. */
  readonly unreadable: string | undefined;
  /** A list, since a job has so few headers that building a Map would cost more than searching them. */
  private readonly entries: { name: string; value: string }[] = [];

  constructor(block: string) {
    if (block === '') return;
    let at = block.indexOf('\r\n') + 2;
    if (!block.startsWith('NATS/1.0') || at < 2) this.unreadable = fromWire(block);
    while (at < block.length - 2 && this.unreadable === undefined) {
      LINE.lastIndex = at;
      if (LINE.test(block)) {
        const [colon, end] = [block.indexOf(':', at), LINE.lastIndex];
        const name = block.slice(at, colon).toLowerCase();
        this.entries.push({ name, value: block.slice(colon + 1, end - 2) });
        if (!isReservedHeader(name)) this.ownLines += block.slice(at, end);
        at = end;
      } else {
        this.unreadable = fromWire(block.slice(at).split('\r\n', 1).join(''));
        [this.entries, this.ownLines] = [[], ''];
      }
    }
  }

  /** The values under a name in lower case, if there are any. */
  valuesOf(name: string): string[] | undefined {
    let values: string[] | undefined;
    for (const entry of this.entries) if (entry.name === name) (values ??= []).push(fromWire(entry.value).trim());
    return values;
  }
}

const NO_HEADERS = new Headers('');

export function parseHeaders(block: string): Headers {
  return block === '' ? NO_HEADERS : new Headers(block);
}

/** The submitter's own headers under the names that it wrote. Repeated ones are joined with commas. */
export function ownHeaders(block: string): Record<string, string> {
  const found = new Map<string, string>();
  for (const line of parseHeaders(block).ownLines.split('\r\n').slice(0, -1)) {
    const name = line.slice(0, line.indexOf(':'));
    const value = fromWire(line.slice(name.length + 1)).trim();
    found.set(name, found.has(name) ? `${found.get(name)}, ${value}` : value);
  }
  return Object.fromEntries(found);
}
