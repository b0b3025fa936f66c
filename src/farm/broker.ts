import { UsageError } from '../job/errors.ts';
import type { JobEvent } from '../job/events.ts';
import { DEFAULT_NAMESPACE, NAME_PATTERN, Names, type Role } from '../job/names.ts';
import { accessOptions } from '../nats/access.ts';
import { Bucket } from '../nats/bucket.ts';
import { Connection, type Link, openLink } from '../nats/connection.ts';
import { leaveIsolatedServers } from '../nats/isolation.ts';
import { type BrokerOptions, withEnvironment } from '../nats/options.ts';
import { Revisions } from './revisions.ts';

/** The handle on one farm: its connection, names, rules and state. */
export class Broker extends Connection {
  readonly names: Names;
  readonly state: Bucket;
  readonly revisions: Revisions;

  constructor(link: Link, names: Names) {
    super(link);
    this.names = names;
    this.state = new Bucket(this, names.stateBucket);
    this.revisions = new Revisions(this);
    // Every role may read the rules.
    if (link.nc.info?.cluster) leaveIsolatedServers(this, this.state.stream);
  }

  announceOutcome(event: JobEvent): void {
    this.tell(this.names.event(event.stream, event.outcome), event);
  }

  /** Wakes a stream's idle workers. */
  ring(brokerStream: string): void {
    if (this.connected) this.nc.publish(this.names.bell(brokerStream));
  }

  async hasRouter(): Promise<boolean> {
    return (await this.ask(this.names.ask('uptime'), {}, 3000)) !== undefined;
  }
}

export async function connectBroker(given: BrokerOptions, role: Role): Promise<Broker> {
  const options = withEnvironment(given);
  const names = new Names(options.namespace ?? DEFAULT_NAMESPACE);
  if (!NAME_PATTERN.test(names.namespace)) throw new UsageError('A namespace has only letters, digits, "-" and "_".');
  // The generated viewer has inboxes of its own.
  const own = role === 'operator' && accessOptions(options).user === `${names.namespace}-viewer` ? 'viewer' : role;
  const name = `render-router ${typeof role === 'string' ? role : role.pool}`;
  return new Broker(await openLink(options, name, names.inbox(own)), names);
}
