import { renameSync, writeFileSync } from 'node:fs';

/** As a new file, since one that is there would keep its wider mode. */
export function writePrivately(file: string, content: string | Buffer): void {
  writeFileSync(`${file}.new`, content, { mode: 0o600, flush: true });
  renameSync(`${file}.new`, file);
}
