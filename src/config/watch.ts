import { stat } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../job/errors.ts';
import { readRoutesFile } from './load.ts';

const POLL_MS = 250;
const STABLE_MS = 500;
const SETTLES_WITHIN_MS = 3000;
const TRUST_STAT_MS = 1200;

/**
 * Follows a file by its path and bytes, so that renames, symlink swaps and clocks make no difference. An edit counts
 * once the bytes have stayed the same for half a second, so a file that is still being written does not.
 */
export class RoutesWatcher {
  private forced = false;
  private looked = { like: '', at: 0 };
  private readonly file: string;
  private known: Buffer | string;

  constructor(file: string, known: Buffer | string) {
    this.file = file;
    this.known = known;
  }

  /** Makes the file count as edited even if it is the same. */
  reload(): void {
    this.forced = true;
  }

  /** Resolves once the file as it is now has been yielded and dealt with. */
  async settled(): Promise<void> {
    for (const until = performance.now() + SETTLES_WITHIN_MS; performance.now() < until; await sleep(25))
      if (same(await readRoutesFile(this.file).catch(messageOf), this.known)) return;
  }

  /** Yields the file's bytes after each edit, or why it cannot be read. */
  async *edits(signal: AbortSignal): AsyncGenerator<Buffer | string> {
    let latest = this.known;
    let changedAt = 0;
    while (await sleep(POLL_MS, true, { signal }).catch(() => false)) {
      const mayDiffer = await this.mayHaveChanged();
      const now =
        mayDiffer || this.forced || latest !== this.known ? await readRoutesFile(this.file).catch(messageOf) : latest;
      if (!same(now, latest)) [latest, changedAt] = [now, performance.now()];
      if (performance.now() - changedAt < STABLE_MS) continue;
      const isEdit = this.forced || !same(latest, this.known);
      [this.known, this.forced] = [latest, false];
      if (isEdit) yield latest;
    }
  }

  /** One system call, where a read takes several. A coarse or cached time can hide an edit, so not for long. */
  private async mayHaveChanged(): Promise<boolean> {
    const look = await stat(this.file).then(({ ino, size, ctimeMs }) => `${ino} ${size} ${ctimeMs}`, messageOf);
    if (look === this.looked.like && performance.now() - this.looked.at < TRUST_STAT_MS) return false;
    this.looked = { like: look, at: performance.now() };
    return true;
  }
}

function same(a: Buffer | string, b: Buffer | string): boolean {
  return typeof a === 'string' || typeof b === 'string' ? a === b : a.equals(b);
}
