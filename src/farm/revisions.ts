import { createHash } from 'node:crypto';
import { gunzipSync, gzipSync } from 'node:zlib';
import { FarmError } from '../job/errors.ts';
import { jsonOf } from '../nats/bucket.ts';
import { Rules } from '../rules/decide.ts';
import type { Farm, StreamSettings } from '../rules/farm.ts';
import type { Broker } from './broker.ts';
import { readLayout } from './layout.ts';

export interface Revision {
  number: number;
  hash: string;
  /** The first sequence of the incoming stream that these rules decide. */
  from: number;
}

/** The one record that orders every change of rules and of the lead. It changes only by compare-and-set. */
export interface Head {
  /** When the incoming stream was created: sequences belong to one incarnation of it. */
  journal: string;
  /** Oldest first. The last is active. */
  revisions: Revision[];
  /** Rules that are recorded but have no first sequence yet. Nothing is forwarded until they have. */
  pending?: string;
  /** The router that forwards, and a token that is new at each takeover. */
  lead?: { router: string; term: string };
  /** Streams that left the file but may hold jobs, each with the last rules that had it. */
  dropped: Record<string, string>;
}

/** The farm as it runs now. */
export interface ActiveFarm {
  head: Head;
  revision: Revision;
  rules: Rules;
  /** The farm's streams, then the dropped ones. */
  streams: Record<string, StreamSettings>;
}

const HEAD_KEY = 'head';

export function hashOf(farm: Farm): string {
  return createHash('sha256').update(JSON.stringify(farm)).digest('hex').slice(0, 12);
}

export function activeOf(head: Head | undefined): Revision | undefined {
  return head?.revisions.at(-1);
}

/** A sequence below every kept revision gets the oldest. */
export function revisionAt(head: Head, seq: number): Revision {
  const revision = head.revisions.findLast(({ from }) => from <= seq) ?? head.revisions[0];
  if (!revision) throw new Error('No rules are in force yet.');
  return revision;
}

/** The rules on the broker: immutable revisions, and the head that says which is in force from where. */
export class Revisions {
  private readonly compiled = new Map<string, Rules>();
  private readonly broker: Broker;

  constructor(broker: Broker) {
    this.broker = broker;
  }

  async head(): Promise<Head | undefined> {
    return (await this.broker.state.get<Head>(HEAD_KEY, 'revisions')).value;
  }

  /** Applies `change` to the newest head until it sticks. `change` returns undefined to leave it. */
  async update(
    change: (head: Head | undefined) => Head | undefined | Promise<Head | undefined>,
  ): Promise<Head | undefined> {
    for (;;) {
      const { value, revision } = await this.broker.state.get<Head>(HEAD_KEY, 'revisions');
      const next = await change(value);
      if (!next) return value;
      if (await this.broker.state.put(HEAD_KEY, next, { expect: revision })) return next;
    }
  }

  async isStored(hash: string): Promise<boolean> {
    return (await this.broker.state.getBytes(`rules.${hash}`)) !== undefined;
  }

  async store(farm: Farm): Promise<void> {
    await this.broker.state.put(`rules.${hashOf(farm)}`, gzipSync(JSON.stringify(farm)));
  }

  async rules(hash: string): Promise<Rules> {
    const known = this.compiled.get(hash);
    if (known) return known;
    const stored = await this.broker.state.getBytes(`rules.${hash}`);
    if (!stored) throw new Error(`The rules ${hash} are missing from ${this.broker.names.stateBucket}.`);
    const farm = jsonOf<Farm>({ body: gunzipSync(stored.body) });
    if (farm.format !== 1) throw new FarmError('The rules were stored by a newer render-router. Upgrade this one.');
    if (this.compiled.size >= 64) this.compiled.clear();
    const rules = new Rules(farm);
    this.compiled.set(hash, rules);
    return rules;
  }

  async active(known?: Head): Promise<ActiveFarm> {
    const [head] = await Promise.all([known ?? this.head(), readLayout(this.broker)]);
    const revision = activeOf(head);
    if (!head || !revision) {
      throw new FarmError(
        `This broker has no farm "${this.broker.names.namespace}" yet. Run "render-router serve" first.`,
      );
    }
    const rules = await this.rules(revision.hash);
    const streams = { ...rules.farm.streams };
    for (const [name, hash] of Object.entries(head.dropped)) {
      const settings = (await this.rules(hash)).farm.streams[name];
      if (settings) streams[name] = settings;
    }
    return { head, revision, rules, streams };
  }
}
