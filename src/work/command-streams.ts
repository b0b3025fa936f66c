import { execFile } from 'node:child_process';
import { closeSync, constants, openSync, readSync } from 'node:fs';
import { Socket } from 'node:net';
import { join } from 'node:path';
import { promisify } from 'node:util';
import type { Channel } from './output.ts';

/** As large as a pipe can be. */
const scratch = Buffer.allocUnsafe(1024 * 1024);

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

/**
 * A command's standard streams. They are files and named pipes, since Node's own "pipes" are sockets, on which Linux
 * refuses to open /dev/stderr and its like.
 */
export class CommandStreams {
  private readonly relays: Relay[] = [];
  /** The command's ends. Held until it has ended, so that a relay never sees its pipe without a writer. */
  private readonly fds: number[] = [];

  /** Gives `stdio` for `spawn`. Output goes to `onOutput` and to the worker's own. Call `close` even if it fails. */
  async open(
    folder: string,
    inputFile: string,
    onOutput: (channel: Channel, chunk: Buffer) => void,
  ): Promise<number[]> {
    const channels = ['stdout', 'stderr'] as const;
    await promisify(execFile)(
      'mkfifo',
      channels.map((channel) => join(folder, `.${channel}`)),
    );
    const outputs = channels.map((channel) =>
      this.relay(join(folder, `.${channel}`), (chunk, then) => {
        onOutput(channel, chunk);
        process[channel].write(chunk, then);
      }),
    );
    return [this.hold(inputFile, 'r'), ...outputs];
  }

  close(): void {
    for (const relay of this.relays.splice(0)) relay.finish();
    for (const fd of this.fds.splice(0)) closeSync(fd);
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
