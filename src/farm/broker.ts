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
  readonly role: Role;
  readonly state: Bucket;
  readonly revisions: Revisions;

  constructor(link: Link, names: Names, role: Role) {
    super(link);
    this.role = role;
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

/** The generated viewer and submitter have inboxes of their own, also for what they may ask as an operator would. */
function roleOf(asked: Role, { namespace }: Names, user: string | undefined): Role {
  const own = (['viewer', 'submitter'] as const).find((role) => user === `${namespace}-${role}`);
  return (asked === 'operator' && own) || asked;
}

/** By these options alone, with nothing from the environment. */
export async function openBroker(options: BrokerOptions, asked: Role): Promise<Broker> {
  const names = new Names(options.namespace ?? DEFAULT_NAMESPACE);
  if (!NAME_PATTERN.test(names.namespace)) throw new UsageError('A namespace has only letters, digits, "-" and "_".');
  const role = roleOf(asked, names, accessOptions(options).user);
  const name = `render-router ${typeof role === 'string' ? role : role.pool}`;
  return new Broker(await openLink(options, name, names.inbox(role)), names, role);
}

export async function connectBroker(given: BrokerOptions, role: Role): Promise<Broker> {
  return openBroker(withEnvironment(given), role);
}
