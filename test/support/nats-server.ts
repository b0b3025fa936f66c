import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { freePort, Process } from './process.ts';

/** A real nats-server on loopback. It keeps its port and its data over restarts. */
export class NatsServer {
  process!: Process;
  port = -1;
  readonly directory: string;
  config: string;

  constructor(directory: string, config = '') {
    this.directory = directory;
    this.config = config;
    mkdirSync(directory, { recursive: true });
  }

  get url() {
    return `nats://127.0.0.1:${this.port}`;
  }

  async start() {
    const file = join(this.directory, 'nats.conf');
    writeFileSync(file, this.config);
    const args = ['-c', file, '-js', '-sd', this.directory, '-a', '127.0.0.1', '-p', String(this.port)];
    this.process = new Process(process.env.NATS_SERVER_BIN!, args);
    this.port = Number((await this.process.printed(/client connections on \S+:(\d+)[^]*Server is ready/, 120_000))[1]);
    return this;
  }

  async restart(signal: NodeJS.Signals = 'SIGTERM') {
    await this.process.stop(signal);
    await this.start();
  }
}

export async function startCluster(directory: string, config = '') {
  const ports = [await freePort(), await freePort(), await freePort()];
  const routes = ports.map((port) => `nats://127.0.0.1:${port}`).join(', ');
  const servers = ports.map(
    (port, index) =>
      new NatsServer(
        join(directory, `n${index}`),
        `server_name: n${index}\ncluster { name: farm, listen: "127.0.0.1:${port}", routes: [${routes}] }\n${config}`,
      ),
  );
  return Promise.all(servers.map((server) => server.start()));
}
