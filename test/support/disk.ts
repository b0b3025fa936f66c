import { spawnSync } from 'node:child_process';
import { mkdirSync, rmSync, statfsSync } from 'node:fs';
import { join } from 'node:path';

/** Mounts a small disk, which needs root. Undefined where that is refused. In memory, a sync would cost nothing. */
export function mountDisk(folder: string, size: string, syncsSlowly = false) {
  mkdirSync(folder, { recursive: true });
  const succeeds = (program: string, ...args: string[]) => spawnSync(program, args).status === 0;
  const image = `${folder}.img`;
  const isOnDisk =
    syncsSlowly &&
    succeeds('mkfs.ext4', '-q', '-m', '0', image, size) &&
    succeeds('mount', '-o', 'loop', image, folder);
  if (!isOnDisk && !succeeds('mount', '-t', 'tmpfs', '-o', `size=${size}`, 'tmpfs', folder)) return undefined;
  const filler = join(folder, 'filler');
  return {
    fill() {
      const { bavail, bsize } = statfsSync(folder);
      spawnSync('fallocate', ['-l', String(Math.max(bsize, (bavail - 256) * bsize)), filler]);
      spawnSync('dd', ['if=/dev/zero', `of=${filler}`, 'bs=4k', 'oflag=append', 'conv=notrunc'], { timeout: 10_000 });
    },
    free: () => rmSync(filler),
    unmount: () => void spawnSync('umount', ['-l', folder]),
  };
}
