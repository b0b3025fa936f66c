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
  stderr: 'Render-Stderr',
  history: 'Render-History',
  lost: 'Render-Lost',
  bodyAt: 'Render-Body-At',
  headersAt: 'Render-Headers-At',
  replayOf: 'Render-Replay-Of',
} as const;

const PREAMBLE = 'NATS/1.0\r\n';
export const MAX_HEADER_BYTES = 65_535;
export const EMPTY_BLOCK_BYTES = PREAMBLE.length + 2;

const NOT_ASCII = /[\u0080-\uffff]/;
const LINE = /([!-9;-~]+):([^\r\n]*)\r\n/y;
const RESERVED = /^(?:nats|render)-/;

function fromWire(value: string): string {
  return NOT_ASCII.test(value) ? Buffer.from(value, 'latin1').toString() : value;
}

/** `value` must hold no line break: pass users' text through `printable` first. */
export function headerLine(name: string, value: string): string {
  return `${name}: ${NOT_ASCII.test(value) ? Buffer.from(value).toString('latin1') : value}\r\n`;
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

export function isValidHeader(name: string, value: string): boolean {
  return /^[!-9;-~]+$/.test(name) && !/[\r\n]/.test(value);
}

/** Finds the last header of exactly this name without parsing the rest: for headers that we or the broker wrote. */
export function headerValue(block: string, name: string): string | undefined {
  const at = block.lastIndexOf(`\r\n${name}:`);
  if (at < 0) return undefined;
  const start = at + name.length + 3;
  return fromWire(block.slice(start, block.indexOf('\r\n', start))).trim();
}

export interface Headers {
  /** Values by lower-case name. */
  readonly values: ReadonlyMap<string, readonly string[]>;
  /** The lines that travel with the job: all but `Nats-*` and `Render-*`. */
  readonly ownLines: string;
  /** The first line that is not a header, if any. */
  readonly unreadable?: string;
}

const NO_HEADERS: Headers = { values: new Map(), ownLines: '' };

export function parseHeaders(block: string): Headers {
  if (block === '') return NO_HEADERS;
  const values = new Map<string, string[]>();
  let ownLines = '';
  let at = block.indexOf('\r\n') + 2;
  if (!block.startsWith('NATS/1.0') || at < 2) return { ...NO_HEADERS, unreadable: fromWire(block) };
  while (at < block.length - 2) {
    LINE.lastIndex = at;
    const [line, name, value] = LINE.exec(block) ?? [];
    if (line === undefined || name === undefined || value === undefined) {
      return { ...NO_HEADERS, unreadable: fromWire(block.slice(at).split('\r\n', 1).join('')) };
    }
    const key = name.toLowerCase();
    const earlier = values.get(key);
    if (earlier) earlier.push(fromWire(value).trim());
    else values.set(key, [fromWire(value).trim()]);
    if (!RESERVED.test(key)) ownLines += line;
    at += line.length;
  }
  return { values, ownLines };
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
