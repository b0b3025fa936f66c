import { hash } from 'node:crypto';
import type { Context } from 'hono';
import { HTTPException } from 'hono/http-exception';
import { auth } from 'hono/utils/basic-auth';
import { Broker, openBroker } from '../farm/broker.ts';
import { readLayout } from '../farm/layout.ts';
import type { Role } from '../job/names.ts';
import { accessOptions } from '../nats/access.ts';
import { explained, NotAdmittedError } from '../nats/errors.ts';
import { type BrokerOptions, withEnvironment } from '../nats/options.ts';
import { asUser } from '../operations/as-user.ts';
import { FarmSubmitter } from '../submit/submitter.ts';
import { Recent } from '../system/recent.ts';
import { type Env, isLocal } from './origin.ts';

const IDLE_MS = 30_000;
const MOST_CONNECTIONS = 512;

/** A user's connection to the broker. */
export interface Caller {
  broker: Broker;
  user: string | undefined;
  submitter: () => FarmSubmitter;
}

interface Line {
  caller: Promise<Caller>;
  requests: number;
  timer?: NodeJS.Timeout;
}

function loginOf({ req }: Context): Pick<BrokerOptions, 'user' | 'password' | 'token'> {
  const given = req.header('authorization');
  if (given === undefined) return {};
  const [basic, token] = [auth(req.raw), /^Bearer +(\S+)$/i.exec(given)?.[1]];
  if (basic) return { user: basic.username, password: basic.password };
  if (token) return { token };
  throw new HTTPException(401, { message: 'Authorization is Basic with a user and password, or Bearer with a token.' });
}

/** Where the broker is, with none of the router's own credentials: its client certificate may be one too. */
function addressOf(own: BrokerOptions): BrokerOptions {
  const { namespace, jsDomain, tlsca, tlsfirst } = own;
  const { servers, tls } = accessOptions(own);
  return {
    server: servers.map((server) => (tls ? `tls://${server}` : server)).join(),
    namespace,
    jsDomain,
    tlsca,
    tlsfirst,
  };
}

/**
 * Each request runs on a connection of its caller's own, so the broker decides what it may do. The broker's refusals
 * do not name their request, so only requests to one endpoint share a connection.
 */
export class Callers {
  private readonly address: BrokerOptions;
  private readonly lines = new Map<string, Line>();
  private readonly admitsAnyone = new Recent(() =>
    openBroker(this.address, 'operator').then(
      (broker) => broker.close().then(() => true),
      (error: unknown) => (error instanceof NotAdmittedError ? false : Promise.reject(explained(error))),
    ),
  );

  constructor(own: BrokerOptions) {
    this.address = addressOf(withEnvironment(own));
  }

  async serve<Result>(
    context: Context<Env>,
    endpoint: string,
    role: Role,
    task: (caller: Caller) => Promise<Result>,
  ): Promise<Result> {
    const key = `${endpoint} ${hash('sha256', context.req.header('authorization') ?? '')}`;
    const line = this.lines.get(key) ?? this.open(key, loginOf(context), role);
    line.requests++;
    clearTimeout(line.timer);
    try {
      const caller = await line.caller;
      if (!isLocal(context) && !(await this.needsLogin(context, caller)))
        throw new HTTPException(403, {
          message: 'The broker has no logins, so this works only on a loopback address.',
        });
      return await task(caller);
    } finally {
      if (--line.requests === 0)
        line.timer = setTimeout(() => this.close(key, line), this.lines.get(key) === line ? IDLE_MS : 0).unref();
    }
  }

  /** A broker with a default user says that it asks for a login, and still admits anyone. */
  private async needsLogin({ req }: Context, { broker }: Caller): Promise<boolean> {
    return !!req.header('authorization') && !!broker.nc.info?.auth_required && !(await this.admitsAnyone.get(IDLE_MS));
  }

  closeAll(): void {
    for (const [key, line] of this.lines) this.close(key, line);
  }

  private open(key: string, login: BrokerOptions, role: Role): Line {
    if (this.lines.size >= MOST_CONNECTIONS) {
      const idle = this.lines.entries().find(([, { requests }]) => requests === 0);
      if (!idle) throw new HTTPException(429, { message: 'Too many callers at once. Try again in a moment.' });
      this.close(...idle);
    }
    const forget = (): void => {
      if (this.lines.get(key) === line) this.lines.delete(key);
    };
    const connect = async (): Promise<Caller> => {
      const broker = await openBroker({ ...this.address, ...login }, role);
      // The broker drops a user whose login has changed, and the next request must log in again.
      broker.on('down', () => (line.requests > 0 ? forget() : this.close(key, line)));
      await asUser(broker, () => readLayout(broker)).catch(async (error: unknown) => {
        await broker.close();
        throw error;
      });
      let submitter: FarmSubmitter | undefined;
      return { broker, user: login.user, submitter: () => (submitter ??= new FarmSubmitter(broker)) };
    };
    const line: Line = { caller: connect(), requests: 0 };
    line.caller.catch(forget);
    this.lines.set(key, line);
    return line;
  }

  private close(key: string, line: Line): void {
    if (this.lines.get(key) === line) this.lines.delete(key);
    clearTimeout(line.timer);
    // One that never opened has told its callers why.
    line.caller.then(({ broker }) => broker.close()).catch(() => {});
  }
}
