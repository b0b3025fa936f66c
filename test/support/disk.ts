import { spawnSync } from 'node:child_process';
import { mkdirSync, rmSync, statfsSync } from 'node:fs';
import { join } from 'node:path';

/** Mounts a small disk, which needs root. Undefined where that is refused. */
export function mountDisk(folder: string, size: string) {
  mkdirSync(folder, { recursive: true });
  if (spawnSync('mount', ['-t', 'tmpfs', '-o', `size=${size}`, 'tmpfs', folder]).status !== 0) return undefined;
  const filler = join(folder, 'filler');
  return {
    fill() {
      const { bavail, bsize } = statfsSync(folder);
      spawnSync('fallocate', ['-l', String(Math.max(bsize, (bavail - 256) * bsize)), filler]);
      spawnSync('dd', ['if=/dev/zero', `of=${filler}`, 'bs=4k', 'oflag=append', 'conv=notrunc']);
    },
    free: () => rmSync(filler),
    unmount: () => void spawnSync('umount', ['-l', folder]),
  };
}
