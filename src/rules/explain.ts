import { Refusal } from '../job/reasons.ts';
import { type Decision, describeFact } from './decide.ts';
import type { Facts, Farm, Route } from './farm.ts';
import { takesTier } from './route-table.ts';

export interface RouteTried {
  route: string;
  matched: boolean;
  why: string;
}

function whyNot(route: Route, facts: Facts): string {
  if (!route.when || !takesTier(route, String(facts.tier))) return `it takes only tier ${route.tiers?.join(', ')}`;
  const read = route.when.fields.map((name) => `${name} is ${describeFact(facts[name])}`);
  return `${route.when.text} is not true${read.length > 0 ? `: ${read.join(', ')}` : ''}`;
}

/** The routes that `decide` went through, told from its decision. None when the job failed an earlier check. */
export function routesTried(farm: Farm, { outcome, route: matched, facts }: Decision): RouteTried[] {
  if (matched === undefined && outcome instanceof Refusal && outcome.reason !== 'no-route') return [];
  const last = farm.routes.findIndex((route) => route.name === matched);
  return farm.routes.slice(0, last < 0 ? undefined : last + 1).map((route) => {
    if (route.name !== matched) return { route: route.name, matched: false, why: whyNot(route, facts) };
    const why = route.when ? `${route.when.text} is true` : `it takes every ${String(facts.tier)} job`;
    return { route: route.name, matched: true, why };
  });
}
