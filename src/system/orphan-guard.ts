import { spawn } from 'node:child_process';

// Its standard input closes when this process dies, by whatever signal.
const SCRIPT = 'read -r group && ! read -r _ && kill -s "$1" -- "-$group"; [ -z "$2" ] || rm -rf -- "$2"';

/**
 * A small shell that signals a process group if this process dies first. Start it before the group, so that there
 * is no moment in which the group runs unguarded for long. It removes `scratch` when it ends.
 */
export class OrphanGuard {
  private readonly shell;
  private watching = false;

  constructor(signal: 'TERM' | 'KILL', scratch = '') {
    this.shell = spawn('/bin/sh', ['-c', SCRIPT, 'render-router-guard', signal, scratch], {
      stdio: ['pipe', 'ignore', 'ignore'],
      detached: true,
    });
    this.shell.on('error', () => {});
    this.shell.stdin.on('error', () => {});
    this.shell.unref();
  }

  watch(group: number): void {
    this.watching = true;
    this.shell.stdin.write(`${group}\n`);
  }

  /** Ends the guard, and signals nothing. */
  release(): void {
    this.shell.stdin.end(this.watching ? '\n' : '');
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
