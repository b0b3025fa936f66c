import { execFile } from 'node:child_process';
import { closeSync, constants, fstatSync, openSync, readSync } from 'node:fs';
import { Socket } from 'node:net';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { STDERR_CHARACTERS } from '../job/failure.ts';

/** As large as a pipe can be. */
const scratch = Buffer.allocUnsafe(1024 * 1024);
const STDERR_BYTES = STDERR_CHARACTERS * 4;

type Sink = (chunk: Buffer, onWritten?: () => void) => void;

/** Passes on what comes through a named pipe, at the pace of the sink. */
class Relay {
  private readonly fd: number;
  private readonly reader: Socket;
  private readonly sink: Sink;

  constructor(path: string, sink: Sink) {
    this.sink = sink;
    this.fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    this.reader = new Socket({ fd: this.fd, writable: false });
    this.reader.on('data', (chunk: Buffer) => {
      this.reader.pause();
      sink(chunk, () => this.reader.resume());
    });
  }

  /** Takes what is left at once: neither a slow sink nor a process that left the group may hold up a finished job. */
  finish(): void {
    while (this.reader.read() !== null);
    try {
      this.sink(Buffer.from(scratch.subarray(0, readSync(this.fd, scratch))));
    } catch {
      // An empty pipe gives EAGAIN.
    }
    this.reader.destroy();
  }
}

/** The reader of a pipe may leave, as `tee` does on Ctrl-C. A command that wrote there itself would die of SIGPIPE. */
function isStdoutAPipe(): boolean {
  const stdout = fstatSync(process.stdout.fd);
  return stdout.isFIFO() || stdout.isSocket();
}

/**
 * A command's standard streams. They are files and named pipes, since Node's own "pipes" are sockets, on which Linux
 * refuses to open /dev/stderr and its like.
 */
export class CommandStreams {
  private readonly relays: Relay[] = [];
  /** The command's ends. Held until it has ended, so that a relay never sees its pipe without a writer. */
  private readonly fds: number[] = [];
  private stderrEnd = Buffer.alloc(0);

  /** Gives `stdio` for `spawn`. Call `close` even if it fails. */
  async open(folder: string, inputFile: string): Promise<number[]> {
    const [stdout, stderr] = [join(folder, '.stdout'), join(folder, '.stderr')];
    await promisify(execFile)('mkfifo', [stdout, stderr]);
    return [
      this.hold(inputFile, 'r'),
      isStdoutAPipe() ? this.relay(stdout, (chunk, then) => process.stdout.write(chunk, then)) : process.stdout.fd,
      this.relay(stderr, (chunk, then) => {
        this.stderrEnd = Buffer.concat([this.stderrEnd, chunk]).subarray(-STDERR_BYTES);
        process.stderr.write(chunk, then);
      }),
    ];
  }

  /** Returns the end of the command's stderr. */
  close(): string {
    for (const relay of this.relays.splice(0)) relay.finish();
    for (const fd of this.fds.splice(0)) closeSync(fd);
    return this.stderrEnd.toString().slice(-STDERR_CHARACTERS);
  }

  private relay(path: string, sink: Sink): number {
    this.relays.push(new Relay(path, sink));
    return this.hold(path, 'w');
  }

  private hold(path: string, flags: 'r' | 'w'): number {
    const fd = openSync(path, flags);
    this.fds.push(fd);
    return fd;
  }
}
