import type { JobBytes } from '../job/message.ts';
import type { Priority } from '../job/priority.ts';
import { Refusal } from '../job/reasons.ts';
import { printable, quote } from '../text/text.ts';
import { type Content, readContent } from './content.ts';
import { BUILT_IN_FIELDS, type Facts, type Farm, type Field, isBuiltInField, type Route } from './farm.ts';
import { asPriority, readField, readId } from './fields.ts';
import { RouteTable } from './route-table.ts';
import { TierReader } from './tier.ts';

export interface Accepted {
  readonly stream: string;
  readonly route: string;
  readonly priority: Priority;
  /** In a fair stream, whose turn it takes. */
  readonly turn?: string;
}

export interface Decision {
  readonly outcome: Accepted | Refusal;
  /** The route that matched, which may be one that rejects. */
  readonly route: string | undefined;
  /** The id that the job carries, if it has a usable one. */
  readonly id: string | undefined;
  /** The fields read before the outcome was clear. */
  readonly facts: Facts;
  readonly content: Content;
}

/** A farm's rules, indexed for `decide`. */
export class Rules {
  private readonly tier: TierReader;
  private readonly id: Field;
  private readonly priority: Field;
  private readonly declared: { name: string; field: Field }[];
  private readonly tables = new Map<string, RouteTable>();
  readonly farm: Farm;

  constructor(farm: Farm) {
    this.farm = farm;
    const fields = { ...BUILT_IN_FIELDS, ...farm.fields };
    this.tier = new TierReader(farm.tiers, fields.tier);
    this.id = fields.id;
    this.priority = fields.priority;
    this.declared = Object.entries(farm.fields).flatMap(([name, field]) =>
      isBuiltInField(name) ? [] : { name, field },
    );
  }

  /** Where a job goes. Pure, and never throws: every replica and every retry gets the same answer. */
  decide(job: JobBytes): Decision {
    const content = readContent(job);
    const carried = readId(content, this.id);
    const id = typeof carried === 'string' ? carried : undefined;
    const facts: Facts = { tier: undefined, priority: undefined, id };
    const tier = content.malformed ?? this.tier.read(content);
    if (tier instanceof Refusal) return { outcome: tier, route: undefined, id, facts, content };
    facts.tier = tier;
    const priority = carried instanceof Refusal ? carried : this.readFacts(content, facts);
    if (priority instanceof Refusal) return { outcome: priority, route: undefined, id, facts, content };
    const route = this.tableOf(tier).firstMatch(facts);
    return { outcome: this.outcomeOf(route, priority, facts), route: route?.name, id, facts, content };
  }

  /** Adds the priority and the declared fields to `facts`. */
  private readFacts(content: Content, facts: Facts): Priority | Refusal {
    const stated = readField(content, 'priority', this.priority);
    const priority = stated instanceof Refusal ? stated : asPriority(stated, this.farm.priorityScale);
    if (priority instanceof Refusal) return priority;
    facts.priority = priority;
    for (const { name, field } of this.declared) {
      const value = readField(content, name, field);
      if (value instanceof Refusal) return value;
      facts[name] = value;
    }
    return priority;
  }

  private outcomeOf(route: Route | null, priority: Priority, facts: Facts): Accepted | Refusal {
    if (!route) return new Refusal('no-route', this.whyNoRoute(facts));
    return 'to' in route
      ? { stream: route.to, route: route.name, priority, turn: this.turnIn(route.to, facts) }
      : new Refusal('rejected', route.reject);
  }

  /** Undefined unless the stream is fair. Jobs without the field share one turn. */
  turnIn(stream: string, facts: Facts): string | undefined {
    const field = this.farm.streams[stream]?.fairBy;
    return field === undefined ? undefined : printable(String(facts[field] ?? ''), 100);
  }

  private tableOf(tier: string): RouteTable {
    let table = this.tables.get(tier);
    if (!table) this.tables.set(tier, (table = new RouteTable(this.farm.routes, tier)));
    return table;
  }

  private whyNoRoute(facts: Facts): string {
    const shown = this.declared.slice(0, 8).map(({ name }) => `, ${name} ${describeFact(facts[name])}`);
    return `No route takes a job with tier ${quote(facts.tier)}${shown.join('')}. Mend the job or add a route.`;
  }
}

export function describeFact(value: Facts[string]): string {
  if (value === undefined) return 'absent';
  return Array.isArray(value) ? `[${value.slice(0, 8).map(quote).join(', ')}]` : quote(value);
}

/** A stream's name, or a dead-letter reason. The two never clash, since reasons are reserved. */
export function destinationOf({ outcome }: Decision): string {
  return outcome instanceof Refusal ? outcome.reason : outcome.stream;
}
