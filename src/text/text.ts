const utf8 = new TextDecoder('utf-8', { fatal: true });

/** Drops a byte-order mark. Undefined when the bytes are not UTF-8. */
export function decodeText(bytes: Uint8Array): string | undefined {
  try {
    return utf8.decode(bytes);
  } catch {
    return undefined;
  }
}

/** One line with no control characters, safe in a header, a log and a terminal. */
export function printable(text: string, maxLength = 1000): string {
  const cut = text.length > maxLength ? `${text.slice(0, maxLength)}…` : text;
  return cut.replace(/[\p{Cc}\p{Cs}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu, (character) =>
    character === '\n' ? '\\n' : `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** A user's value as a message shows it. Never descends into it, since it may be nested without limit. */
export function quote(value: unknown): string {
  if (typeof value === 'string') return `"${printable(value, 60)}"`;
  if (Array.isArray(value)) return 'a list';
  return typeof value === 'object' && value !== null ? 'an object' : String(value);
}

export function listOf(names: readonly string[], most = 30): string {
  const shown = names.slice(0, most).join(', ');
  return names.length > most ? `${shown} and ${names.length - most} more` : shown;
}

/** As `toLocaleString`, whose first call alone takes 10 ms. */
export function grouped(whole: number): string {
  return whole < 1000 ? String(whole) : String(whole).replace(/\B(?=(?:\d{3})+$)/g, ',');
}

export function count(amount: number, noun: string): string {
  return `${grouped(amount)} ${noun}${amount === 1 ? '' : 's'}`;
}

export function duration(seconds: number): string {
  const whole = Math.floor(seconds);
  if (seconds < 10) return `${Number(seconds.toFixed(1))}s`;
  if (whole < 60) return `${whole}s`;
  const [size, unit, subSize, subUnit] =
    whole < 3600 ? [60, 'm', 1, 's'] : whole < 86_400 ? [3600, 'h', 60, 'm'] : [86_400, 'd', 3600, 'h'];
  const rest = Math.floor((whole % size) / subSize);
  return `${Math.floor(whole / size)}${unit}${rest ? `${rest}${subUnit}` : ''}`;
}

const DECIMAL = /^[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$/i;

/** Unlike `Number`, refuses "", "0x10" and "Infinity". */
export function parseDecimal(text: string): number | undefined {
  const value = DECIMAL.test(text) ? Number(text) : NaN;
  return Number.isFinite(value) ? value : undefined;
}

/** The whole number in `text` from `start` up to `end`, which must all be digits. Several times as fast as `Number`. */
export function digitsAt(text: string, start: number, end: number): number {
  let value = 0;
  for (let at = start; at < end; at++) value = value * 10 + text.charCodeAt(at) - 48;
  return value;
}

export function size(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${['B', 'KB', 'MB', 'GB', 'TB'][power]}`;
}
