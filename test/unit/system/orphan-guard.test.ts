import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { expect, onTestFinished, test } from 'vitest';
import { OrphanGuard } from '../../../src/system/orphan-guard.ts';

test.runIf(process.platform === 'linux')('a guard ends a group that it was never told of', async () => {
  const guard = new OrphanGuard('KILL');
  const child = spawn('sleep', ['20'], { detached: true, env: { ...process.env, ...guard.environment } });
  onTestFinished(() => void child.kill());
  // This is all that the guard sees of its owner's death.
  (guard as any).shell.stdin.destroy();
  expect(await once(child, 'exit')).toEqual([null, 'SIGKILL']);
});
