import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';

/**
 * Its input closes when this process dies, by whatever signal. Where there is a /proc, it also finds by their
 * environment the processes that have left the group, or that started just before `watch`.
 */
const SCRIPT = `
if read -r group && read -r _; then :
else
  [ -z "$group" ] || kill -s "$1" -- "-$group"
  sleep 0.2
  for pid in $(grep -lsF "RENDER_ROUTER_GUARD=$3" /proc/[0-9]*/environ | cut -d/ -f3); do
    [ "$pid" = "$group" ] || kill -s "$1" -- "-$pid" || kill -s "$1" "$pid"
  done
fi
[ -z "$2" ] || rm -rf -- "$2"`;

/** A small shell that signals a process group if this process dies first. It removes `scratch` when it ends. */
export class OrphanGuard {
  /** Start the group after its guard, with this in its environment. */
  readonly environment = { RENDER_ROUTER_GUARD: randomUUID() };
  private readonly shell;

  constructor(signal: 'TERM' | 'KILL', scratch = '') {
    const args = ['-c', SCRIPT, 'render-router-guard', signal, scratch, this.environment.RENDER_ROUTER_GUARD];
    this.shell = spawn('/bin/sh', args, { stdio: ['pipe', 'ignore', 'ignore'], detached: true });
    // With no shell there is no guard, and the work goes on.
    this.shell.on('error', () => {});
    this.shell.stdin.on('error', () => {});
    this.shell.unref();
  }

  watch(group: number): void {
    this.shell.stdin.write(`${group}\n`);
  }

  /** Ends the guard, and signals nothing. */
  release(): void {
    this.shell.stdin.end('\n\n');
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
