/** Columns with no borders, for cells of one column a character. Those named in `numeric` are aligned right. */
export function table(head: string[], rows: string[][], numeric: string[] = []): string {
  const widths = head.map((name, column) => Math.max(name.length, ...rows.map((row) => row[column]?.length ?? 0)));
  const pad = (cell: string, column: number): string =>
    cell[numeric.includes(head[column] ?? '') ? 'padStart' : 'padEnd'](widths[column] ?? 0);
  return [head, ...rows].map((row) => row.map(pad).join('  ').trimEnd()).join('\n');
}
