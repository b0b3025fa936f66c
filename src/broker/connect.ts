import { EventEmitter } from 'node:events';
import { type JetStreamClient, type JetStreamManager, jetstreamManager } from '@nats-io/jetstream';
import {
  AuthorizationError,
  connect,
  deadline,
  type Msg,
  type NatsConnection,
  nuid,
  PermissionViolationError,
} from '@nats-io/transport-node';
import { FarmError, messageOf, UnreachableError, UsageError } from '../job/errors.ts';
import type { JobEvent } from '../job/events.ts';
import { DEFAULT_NAMESPACE, NAME_PATTERN, Names, type Role } from '../job/names.ts';
import { accessOptions } from './access.ts';
import { causeOf, explained, isUnanswered, NotAdmittedError, PermissionError } from './errors.ts';
import { leaveIsolatedServers } from './isolation.ts';
import { type BrokerOptions, withEnvironment } from './options.ts';
import { isNewEnough, LEAST_SERVER_VERSION } from './version.ts';

interface BrokerEvents {
  down: [];
  up: [];
  refused: [PermissionError];
}

async function respond(message: Msg, pending: unknown): Promise<void> {
  const answer = await pending;
  if (answer !== undefined) message.respond(JSON.stringify(answer));
}

/** A connection to one farm that reconnects for ever. */
export class Broker extends EventEmitter<BrokerEvents> {
  readonly js: JetStreamClient;
  private upSince: number | undefined = performance.now();
  private lastMaxPayload = 0;
  readonly nc: NatsConnection;
  readonly jsm: JetStreamManager;
  readonly names: Names;
  readonly inboxPrefix: string;

  constructor(nc: NatsConnection, jsm: JetStreamManager, names: Names, inboxPrefix: string) {
    super();
    this.nc = nc;
    this.jsm = jsm;
    this.names = names;
    this.inboxPrefix = inboxPrefix;
    this.setMaxListeners(0);
    this.js = jsm.jetstream();
    void this.followStatus();
    if (nc.info?.cluster) leaveIsolatedServers(nc, names);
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

  publishEvent(event: JobEvent): void {
    this.tell(this.names.event(event.stream, event.outcome), event);
  }

  /** Wakes a stream's idle workers. */
  ring(brokerStream: string): void {
    if (this.connected) this.nc.publish(this.names.bell(brokerStream));
  }

  /** Calls `listener` with each JSON message until `signal`, and sends back what it returns. */
  listen(
    subject: string,
    signal: AbortSignal,
    listener: (message: Record<string, unknown>, subject: string) => unknown,
  ): void {
    if (signal.aborted) return;
    const subscription = this.nc.subscribe(subject, {
      callback: (error, message) => {
        if (error) return;
        try {
          const answer = listener(JSON.parse(message.string() || '{}') as Record<string, unknown>, message.subject);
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

export async function connectBroker(given: BrokerOptions, role: Role): Promise<Broker> {
  const options = withEnvironment(given);
  const names = new Names(options.namespace ?? DEFAULT_NAMESPACE);
  if (!NAME_PATTERN.test(names.namespace)) throw new UsageError('A namespace has only letters, digits, "-" and "_".');
  const access = accessOptions(options);
  const inboxPrefix = names.inbox(role);
  const where = access.servers.join(', ');
  const nc = await connect({
    ...access,
    name: `render-router ${typeof role === 'string' ? role : role.pool}`,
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
    if (causeOf(error) instanceof AuthorizationError || /certificate|tls|ssl|nkeys|credentials/i.test(why)) {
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
  return new Broker(nc, await jetstreamManager(forJetStream, { checkAPI: false, timeout: 4000 }), names, inboxPrefix);
}
