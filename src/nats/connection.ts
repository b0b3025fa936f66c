import { EventEmitter } from 'node:events';
import { type JetStreamClient, type JetStreamManager, jetstreamManager } from '@nats-io/jetstream';
import {
  connect,
  deadline,
  type Msg,
  type NatsConnection,
  nuid,
  PermissionViolationError,
  wsconnect,
} from '@nats-io/transport-node';
import { FarmError, messageOf, UnreachableError, UsageError } from '../job/errors.ts';
import { NAME_PATTERN } from '../job/names.ts';
import { accessOptions } from './access.ts';
import { explained, isNotAdmitted, isUnanswered, NotAdmittedError, PermissionError } from './errors.ts';
import type { BrokerOptions } from './options.ts';
import { isNewEnough, LEAST_SERVER_VERSION } from './version.ts';

interface ConnectionEvents {
  down: [];
  up: [];
  refused: [PermissionError];
}

async function respond(message: Msg, pending: unknown): Promise<void> {
  const answer = await pending;
  if (answer !== undefined) message.respond(JSON.stringify(answer));
}

/** A connection that reconnects for ever. */
export class Connection extends EventEmitter<ConnectionEvents> {
  readonly js: JetStreamClient;
  private upSince: number | undefined = performance.now();
  private lastMaxPayload = 0;
  /** How far the broker's clock is ahead of this machine's. */
  clockOffsetMs = 0;
  readonly nc: NatsConnection;
  readonly jsm: JetStreamManager;
  readonly inboxPrefix: string;
  /** Where JetStream's requests go: a leaf link carries only those that name a domain. */
  readonly api: string;
  readonly isBehindLeaf: boolean;

  constructor({ nc, jsm, inboxPrefix, domain }: Link) {
    super();
    this.api = domain === undefined ? '$JS.API' : `$JS.${domain}.API`;
    this.isBehindLeaf = domain !== undefined || !nc.info?.jetstream;
    this.nc = nc;
    this.jsm = jsm;
    this.inboxPrefix = inboxPrefix;
    this.setMaxListeners(0);
    this.js = jsm.jetstream();
    void this.followStatus();
  }

  get connected(): boolean {
    return this.upSince !== undefined && !this.nc.isClosed();
  }

  /** How long the broker has certainly been up. */
  get uptimeMs(): number {
    return this.upSince === undefined ? 0 : performance.now() - this.upSince;
  }

  get maxPayload(): number {
    return (this.lastMaxPayload = this.nc.info?.max_payload ?? this.lastMaxPayload);
  }

  /** The time by the broker's clock, as of the last `timed`. No delay or age may depend on this machine's. */
  now(): number {
    return Date.now() + this.clockOffsetMs;
  }

  /** Sets the clock by an answer that bears the broker's time. */
  async timed<Answer extends { ts?: string }>(request: Promise<Answer>): Promise<Answer> {
    const answer = await request;
    // A late answer makes `now` a little early, and never late.
    if (answer.ts) this.clockOffsetMs = Date.parse(answer.ts) - Date.now();
    return answer;
  }

  newInbox(): string {
    // Shorter than the client's own, since every confirmation carries it.
    return `${this.inboxPrefix}.${nuid.next().slice(-10)}`;
  }

  /** Sends JSON and returns the answer, or undefined when nobody gives one. */
  async ask<Answer>(subject: string, question: unknown, timeoutMs: number): Promise<Answer | undefined> {
    try {
      return (await this.nc.request(subject, JSON.stringify(question), { timeout: timeoutMs })).json<Answer>();
    } catch (error) {
      if (isUnanswered(error)) return undefined;
      throw explained(error);
    }
  }

  /** Sends JSON, unconfirmed. */
  tell(subject: string, news: unknown): void {
    // The client would allocate the bytes of a string, where Buffer takes them from a pool.
    if (this.connected) this.nc.publish(subject, Buffer.from(JSON.stringify(news)));
  }

  /** Calls `listener` with each JSON message until `signal`, and sends back what it returns. Of a `queue`, one member gets each. */
  listen(
    subject: string,
    signal: AbortSignal,
    listener: (message: Record<string, unknown>, subject: string) => unknown,
    queue?: string,
  ): void {
    if (signal.aborted) return;
    const subscription = this.nc.subscribe(subject, {
      queue,
      callback: (error, message) => {
        if (error) return;
        try {
          const answer = listener(JSON.parse(message.string() || '{}') as Record<string, unknown>, message.subject);
          // With no answer, whoever asked times out and asks again.
          if (answer !== undefined) respond(message, answer).catch(() => {});
        } catch {
          // Anyone may publish here, so a message that makes no sense is dropped.
        }
      },
    });
    signal.addEventListener('abort', () => subscription.unsubscribe(), { once: true });
  }

  /** Sends what is buffered, if the broker is there to take it. */
  async close(): Promise<void> {
    // Whatever had to be confirmed has been, so a failed flush loses only news.
    if (this.connected) await deadline(this.nc.flush(), 1000).catch(() => {});
    await this.nc.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  private async followStatus(): Promise<void> {
    for await (const status of this.nc.status()) {
      if (status.type === 'disconnect') {
        this.upSince = undefined;
        this.emit('down');
      } else if (status.type === 'reconnect') {
        this.upSince = performance.now();
        this.emit('up');
      } else if (status.type === 'error' && status.error instanceof PermissionViolationError) {
        this.emit('refused', new PermissionError(status.error));
      }
    }
  }
}

export interface Link {
  nc: NatsConnection;
  jsm: JetStreamManager;
  inboxPrefix: string;
  domain: string | undefined;
}

export async function openLink(options: BrokerOptions, name: string, inboxPrefix: string): Promise<Link> {
  const access = accessOptions(options);
  const domain = options.jsDomain;
  if (domain !== undefined && !NAME_PATTERN.test(domain))
    throw new UsageError('A JetStream domain has only letters, digits, "-" and "_".');
  const where = access.servers.join(', ');
  const nc = await (/^wss?:\/\//.test(where) ? wsconnect : connect)({
    ...access,
    name,
    inboxPrefix,
    timeout: 3000,
    maxReconnectAttempts: -1,
    reconnectTimeWait: 250,
    reconnectJitterTLS: 100,
    ignoreAuthErrorAbort: true,
    pingInterval: 3000,
    noAsyncTraces: true,
  }).catch((error: unknown) => {
    const why = messageOf(error) || 'the connection was closed';
    if (isNotAdmitted(error)) {
      throw new NotAdmittedError(
        `The broker at ${where} did not let this client in (${why}). Check the credentials and TLS options.`,
      );
    }
    throw new UnreachableError(`Cannot reach a broker at ${where} (${why}). Start one, or set --server or NATS_URL.`);
  });
  const version = nc.info?.version ?? '0';
  if (!isNewEnough(version)) {
    await nc.close();
    throw new FarmError(
      `The broker at ${where} is nats-server ${version}. Upgrade it to ${LEAST_SERVER_VERSION} or later.`,
    );
  }
  // The two packages each pin their own nats-core. The copies work together, and only their types disagree.
  const forJetStream = nc as unknown as Parameters<typeof jetstreamManager>[0];
  return {
    nc,
    jsm: await jetstreamManager(forJetStream, { checkAPI: false, timeout: 4000, domain }),
    inboxPrefix,
    domain,
  };
}
