import {
  globSync,
  mkdtempSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import {
  connect,
  type ConnectionOptions,
  headers,
  type JetStreamManager,
  type MsgHdrs,
  type NatsConnection,
} from 'nats';
import { NatsServer, startCluster } from './nats-server.ts';
import { FIRST_RELEASE } from './release.ts';
import { CLI, Process, run, until } from './process.ts';

export const SHIPPED_ROUTES = readFileSync('routes.yaml', 'utf8');
export const TIER_STREAMS = ['render-thumbnails', 'render-print', 'render-gpu-xl'];
/** As every shipped configuration has it. */
export const SYNCED = 'jetstream { sync_interval: always }';
export const DEAD = 'render-dead-letter';

export function headersOf(entries: Record<string, string>) {
  const result = headers();
  for (const [name, value] of Object.entries(entries)) result.append(name, value);
  return result;
}

const bytesOf = (job: unknown) =>
  job instanceof Uint8Array ? job : Buffer.from(typeof job === 'string' ? job : JSON.stringify(job));

export interface Stored {
  subject: string;
  seq: number;
  body: Buffer;
  headers: MsgHdrs;
  id: string;
}

export class RouterProcess extends Process {
  async http() {
    return (await this.printed(/"http":"([^"]+)"/))[1];
  }

  async ready() {
    await this.printed(/Ready\. /, 60_000);
    return this;
  }

  async get(path: string) {
    const response = await fetch((await this.http()) + path);
    return { status: response.status, headers: response.headers, text: await response.text() };
  }

  async residentBytes() {
    return Number(/^process_resident_memory_bytes\S* (\d+)/m.exec((await this.get('/metrics')).text)![1]);
  }

  /** The value of one series, named as `/metrics` writes it but without the prefix. */
  async metric(series: string) {
    const line = (await this.get('/metrics')).text
      .replaceAll(/\{farm="\w+"\}|,farm="\w+"|farm="\w+",/g, '')
      .split('\n')
      .find((text) => text.startsWith(`render_router_${series} `));
    return line === undefined ? undefined : Number(line.split(' ').at(-1));
  }
}

export interface FarmOptions {
  routes?: string;
  /** Lines of nats-server configuration. */
  config?: string;
  cluster?: boolean;
  client?: ConnectionOptions;
}

/** A broker, a routes file and the built CLI. It looks at the broker through the 2.x client, not the product's code. */
export class TestFarm {
  readonly directory = mkdtempSync(join(tmpdir(), 'render-router-'));
  readonly routesFile = join(this.directory, 'routes.yaml');
  servers: NatsServer[] = [];
  nc!: NatsConnection;
  jsm!: JetStreamManager;
  readonly processes: Process[] = [];
  /** The build that the next command runs. */
  program = CLI;

  async open({ routes = SHIPPED_ROUTES, config = '', cluster = false, client }: FarmOptions = {}) {
    this.writeRoutes(routes);
    const store = join(this.directory, 'nats');
    this.servers = cluster ? await startCluster(store, config) : [await new NatsServer(store, config).start()];
    this.nc = await connect({
      servers: this.url.split(','),
      maxReconnectAttempts: -1,
      reconnectTimeWait: 50,
      ...client,
    });
    this.jsm = await this.nc.jetstreamManager({ checkAPI: false });
    return this;
  }

  get server() {
    return this.servers[0];
  }

  get url() {
    return this.servers.map((server) => server.url).join(',');
  }

  path(name: string) {
    return join(this.directory, name);
  }

  writeRoutes(text: string, file = this.routesFile) {
    writeFileSync(`${file}.new`, text);
    renameSync(`${file}.new`, file);
    return file;
  }

  own<P extends Process>(process: P) {
    this.processes.push(process);
    return process;
  }

  private get processOptions() {
    return { cwd: this.directory, env: { NATS_URL: this.url } };
  }

  spawnRouter(...args: string[]) {
    return this.own(
      new RouterProcess(
        process.execPath,
        [
          this.program,
          'serve',
          '--http',
          '127.0.0.1:0',
          ...(this.program !== FIRST_RELEASE.cli ? ['--cache-dir', this.path('cache')] : []),
          ...args,
        ],
        args.includes('--embedded') ? { cwd: this.directory } : this.processOptions,
      ),
    );
  }

  startRouter(...args: string[]) {
    return this.spawnRouter(...args).ready();
  }

  spawn(...args: string[]) {
    return this.own(new Process(process.execPath, [this.program, ...args], this.processOptions));
  }

  cli(args: string[], input?: string | Uint8Array) {
    return run(process.execPath, [this.program, ...args], { ...this.processOptions, input: input ?? '' });
  }

  async restartBroker(signal?: NodeJS.Signals) {
    await this.server.restart(signal);
    await this.reconnected();
  }

  reconnected() {
    return until('the test client to reconnect', () => this.nc.request('$JS.API.INFO', '', { timeout: 200 }));
  }

  publish(job: unknown, entries?: Record<string, string>, subject = 'render.incoming') {
    return this.nc.jetstream().publish(subject, bytesOf(job), entries && { headers: headersOf(entries) });
  }

  /** Publishes `count` jobs, and returns once all are stored. */
  async publishMany(
    count: number,
    jobAt: (index: number) => unknown,
    subjectAt = (_index: number) => 'render.incoming',
  ) {
    let unconfirmedBytes = 0;
    for (let index = 0; index < count; index++) {
      const [subject, body] = [subjectAt(index), bytesOf(jobAt(index))];
      unconfirmedBytes += body.length + 1000;
      if (unconfirmedBytes < 2_000_000 && index < count - 1) this.nc.publish(subject, body);
      else {
        await this.nc.jetstream().publish(subject, body, { timeout: 60_000 });
        unconfirmedBytes = 0;
      }
    }
  }

  async count(...streams: string[]) {
    const infos = await Promise.all(streams.map((stream) => this.jsm.streams.info(stream)));
    return infos.reduce((sum, { state }) => sum + state.messages, 0);
  }

  holds(count: number, ...streams: string[]) {
    return until(`${count} jobs in ${streams.join(', ')}`, async () => (await this.count(...streams)) >= count, 80_000);
  }

  drained(...streams: string[]) {
    return until(`${streams.join(', ')} to be empty`, async () => (await this.count(...streams)) === 0, 80_000);
  }

  /** Calls `visit` on every message of a stream, without consuming any. */
  async each(stream: string, visit: (message: Stored) => void) {
    for (let seq = 1, more = true; more;) {
      const inbox = `_INBOX.${Math.random().toString(36).slice(2)}`;
      const answers = this.nc.subscribe(inbox, { timeout: 10_000 });
      this.nc.publish(`$JS.API.DIRECT.GET.${stream}`, JSON.stringify({ seq, batch: 5000, max_bytes: 8_000_000 }), {
        reply: inbox,
      });
      more = false;
      for await (const { headers: found, data } of answers) {
        if (!found || found.code) break;
        more = true;
        seq = Number(found.last('Nats-Sequence')) + 1;
        visit({
          subject: found.last('Nats-Subject'),
          seq: seq - 1,
          body: Buffer.from(data),
          headers: found,
          id: found.get('Render-Job-Id'),
        });
      }
    }
  }

  async read(stream: string) {
    const messages: Stored[] = [];
    await this.each(stream, (message) => messages.push(message));
    return messages;
  }

  async ids(...streams: string[]) {
    const ids: string[] = [];
    for (const stream of streams) await this.each(stream, ({ id }) => ids.push(id));
    return ids;
  }

  async status() {
    return (await this.cli(['status', '--json'])).json;
  }

  async why(id: string) {
    return (await this.cli(['why', '--json', id])).json;
  }

  async stateOf(id: string) {
    return (await this.why(id)).state;
  }

  async alarms(): Promise<string[]> {
    return (await this.status()).alarms.map(({ alarm }: any) => alarm);
  }

  /** `submit`, with a line for each job. */
  submit(jobs: unknown[], ...flags: string[]) {
    return this.cli(['submit', ...flags], jobs.map((job) => JSON.stringify(job)).join('\n'));
  }

  /** Kills the broker and cuts the end off a stream's newest block, as a power cut may. */
  async cutShort(stream: string, share: number) {
    await this.server.process.stop();
    const accounts = join(this.server.directory, 'jetstream');
    const block = globSync(`${accounts}/*/streams/${stream}/msgs/*.blk`)
      .sort((a, b) => a.localeCompare(b, 'en', { numeric: true }))
      .at(-1);
    if (block) truncateSync(block, Math.floor(statSync(block).size * share));
    await this.server.start();
    await this.reconnected();
  }

  /** Every job event from now on. */
  async events() {
    const events: any[] = [];
    this.nc.subscribe('render.events.>', { callback: (_, message) => events.push(message.json()) });
    await this.nc.flush();
    return events;
  }

  async state(key: string) {
    return (
      await this.jsm.streams.getMessage('KV_render-state', { last_by_subj: `$KV.render-state.${key}` })
    ).json<any>();
  }

  /** Returns once the router has recorded every job so far as routed. */
  routed(timeoutMs = 80_000) {
    return until(
      'every job to be routed',
      async () => {
        const [{ state, created }, progress] = [
          await this.jsm.streams.info('render-incoming'),
          await this.state('progress'),
        ];
        return (
          progress.journal === created &&
          progress.through >= state.last_seq &&
          Object.keys(progress.behind).length === 0
        );
      },
      timeoutMs,
    );
  }

  async close() {
    await this.nc?.close();
    await Promise.all(
      [...this.processes, ...this.servers.map((server) => server.process)].map((process) => process.stop()),
    );
    rmSync(this.directory, { recursive: true, force: true, maxRetries: 3 });
  }
}
