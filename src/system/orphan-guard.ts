import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';

/**
 * Its input closes when this process dies, by whatever signal. If that happens between the start of a group and
 * `watch`, it finds the group by its environment, where there is a /proc.
 */
const SCRIPT = `
if read -r groups; then read -r _ && groups=
else sleep 0.2; groups=$(grep -lsF "RENDER_ROUTER_GUARD=$3" /proc/[0-9]*/environ | cut -d/ -f3)
fi
for group in $groups; do kill -s "$1" -- "-$group"; done
[ -z "$2" ] || rm -rf -- "$2"`;

/** A small shell that signals a process group if this process dies first. It removes `scratch` when it ends. */
export class OrphanGuard {
  /** Start the group after its guard, with this in its environment. */
  readonly environment = { RENDER_ROUTER_GUARD: randomUUID() };
  private readonly shell;

  constructor(signal: 'TERM' | 'KILL', scratch = '') {
    const args = ['-c', SCRIPT, 'render-router-guard', signal, scratch, this.environment.RENDER_ROUTER_GUARD];
    this.shell = spawn('/bin/sh', args, { stdio: ['pipe', 'ignore', 'ignore'], detached: true });
    this.shell.on('error', () => {});
    this.shell.stdin.on('error', () => {});
    this.shell.unref();
  }

  watch(group: number): void {
    this.shell.stdin.write(`${group}\n`);
  }

  /** Ends the guard, and signals nothing. */
  release(): void {
    this.shell.stdin.end('\n');
  }
}

/** False when the process, or the group for a negative `pid`, is gone. */
export function signalProcess(pid: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(pid, signal);
  } catch {
    return false;
  }
}
