import Table from 'cli-table3';

const NO_LINES = [
  'top',
  'top-mid',
  'top-left',
  'top-right',
  'bottom',
  'bottom-mid',
  'bottom-left',
  'bottom-right',
  'left',
  'left-mid',
  'mid',
  'mid-mid',
  'right',
  'right-mid',
];

/** Columns with no borders. Those named in `numeric` are aligned right. */
export function table(head: string[], rows: string[][], numeric: string[] = []): string {
  const drawn = new Table({
    head,
    chars: { ...Object.fromEntries(NO_LINES.map((line) => [line, ''])), middle: '  ' },
    style: { head: [], border: [], 'padding-left': 0, 'padding-right': 0 },
    colAligns: head.map((name) => (numeric.includes(name) ? 'right' : 'left')),
  });
  drawn.push(...rows);
  return drawn.toString().replace(/ +$/gm, '');
}
