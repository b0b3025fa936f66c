import { holds, withoutGuards } from './evaluate.ts';
import type { Facts, Logic, Route } from './farm.ts';
import { classifierFor } from './value-classes.ts';

const REMEMBERED_MATCHES = 256;
const LONGEST_KEY = 200;

export function takesTier(route: Route, tier: string): boolean {
  return route.tiers?.includes(tier) ?? true;
}

/** The routes of one tier, in order. Many jobs are alike to their conditions, so recent matches are remembered. */
export class RouteTable {
  private readonly routes: Route[];
  private readonly unguarded: { logic: Logic }[];
  private readonly fields: string[];
  private readonly classes: ((facts: Facts) => unknown)[];
  private readonly matches = new Map<unknown, Route | null>();

  constructor(routes: readonly Route[], tier: string) {
    this.routes = routes.filter((route) => takesTier(route, tier));
    this.unguarded = this.routes.map(({ when }) => ({ logic: withoutGuards(when?.logic ?? true) }));
    this.fields = [...new Set(this.routes.flatMap((route) => route.when?.fields ?? []))];
    const conditions = this.routes.map(({ when }) => when?.logic ?? true);
    this.classes = this.fields.map((name) => {
      const classOf = classifierFor(name, conditions);
      return (facts) => classOf(facts[name]);
    });
  }

  firstMatch(facts: Facts): Route | null {
    const key = this.keyOf(facts);
    const remembered = this.matches.get(key);
    if (remembered !== undefined) return remembered;
    const hasAll = this.fields.every((name) => facts[name] !== undefined);
    const match =
      this.routes.find(({ when }, index) => !when || holds((hasAll && this.unguarded[index]) || when, facts)) ?? null;
    if (this.matches.size >= REMEMBERED_MATCHES) this.matches.clear();
    if (typeof key !== 'string' || key.length <= LONGEST_KEY) this.matches.set(key, match);
    return match;
  }

  private keyOf(facts: Facts): unknown {
    const first = this.classes[0]?.(facts);
    if (this.fields.length <= 1 && !Array.isArray(first)) return first;
    return JSON.stringify(this.classes.map((classOf) => classOf(facts)));
  }
}
