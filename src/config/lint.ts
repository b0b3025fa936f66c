import { quote } from '../text/text.ts';
import { holds } from '../rules/evaluate.ts';
import type { Condition, Farm, Route } from '../rules/farm.ts';
import { takesTier } from '../rules/route-table.ts';
import type { Draft } from './draft.ts';
import type { Problems } from './problems.ts';

/** Whether a route takes all of a tier's jobs, none of them, or some. */
function reach(route: Route, tier: string): 'all' | 'none' | 'some' {
  if (!takesTier(route, tier)) return 'none';
  if (!route.when) return 'all';
  if (route.when.fields.some((name) => name !== 'tier')) return 'some';
  return holds(route.when, { tier }) ? 'all' : 'none';
}

/** `field > 48` and the like: the conditions whose overlap can be told without a solver. */
const THRESHOLD =
  /^\{"and":\[\{"!==":\[\{"var":"([^"]+)"\},null\]\},\{"([<>])(=?)":\[\{"var":"\1"\},([-+.\de]+)\]\}\]\}$/;

/** Remembers the conditions seen so far in one tier, to find a route that takes every job of a later one. */
class EarlierRoutes {
  private readonly byLogic = new Map<string, Route>();
  private readonly widest = new Map<string, { route: Route; bound: number; inclusive: boolean }>();

  coverOrAdd(route: Route, logic: string): Route | undefined {
    const same = this.byLogic.get(logic);
    if (same) return same;
    this.byLogic.set(logic, route);
    const [, field, direction, equals, number] = THRESHOLD.exec(logic) ?? [];
    if (field === undefined) return undefined;
    const key = field + direction;
    const bound = direction === '>' ? Number(number) : -Number(number);
    const earlier = this.widest.get(key);
    if (earlier && (earlier.bound < bound || (earlier.bound === bound && earlier.inclusive))) return earlier.route;
    this.widest.set(key, { route, bound, inclusive: equals === '=' });
    return undefined;
  }
}

/** A known tier that no route names. Checked on the draft, so that it shows beside other errors. */
export function lintTiers({ tiers = [], routes }: Draft, problems: Problems): void {
  if (routes.length === 0 || routes.some((route) => !route?.tier)) return;
  const named = new Set(routes.flatMap((route) => route?.tier ?? []).map((tier) => tier.toLowerCase()));
  for (const [index, tier] of tiers.entries()) if (!named.has(tier.toLowerCase())) noRouteFor(tier, index, problems);
}

function noRouteFor(tier: string, index: number, problems: Problems): void {
  problems.error(['tiers', index], `No route can take the tier ${quote(tier)}. Add a route for it, or remove it.`);
}

/** Needs a farm that compiled without errors. */
export function lintRoutes(farm: Farm, problems: Problems): void {
  const logicOf = new Map<Condition | undefined, string>(
    farm.routes.map(({ when }) => [when, JSON.stringify(when?.logic ?? true)]),
  );
  const reachable = new Set<Route>();
  const hiddenBy = new Map<Route, Route>();
  for (const [index, tier] of farm.tiers.entries()) {
    const earlier = new EarlierRoutes();
    let catchAll: Route | undefined;
    let taken = false;
    for (const route of farm.routes) {
      const share = reach(route, tier);
      if (share === 'none') continue;
      taken = true;
      const cover = catchAll ?? earlier.coverOrAdd(route, logicOf.get(route.when) ?? '');
      if (cover) hiddenBy.set(route, cover);
      else reachable.add(route);
      if (share === 'all') catchAll ??= route;
    }
    if (!taken) noRouteFor(tier, index, problems);
    else if (!catchAll) {
      const effect = 'a job that matches none is dead-lettered as no-route. Add a last route with no "when".';
      problems.warning(['tiers', index], `Every route for the tier ${quote(tier)} is conditional: ${effect}`);
    }
  }
  for (const [index, route] of farm.routes.entries()) {
    if (reachable.has(route)) continue;
    const cover = hiddenBy.get(route);
    const why = cover
      ? `the earlier route ${quote(cover.name)} hides it. Move it above that one`
      : 'its condition is never true. Mend it';
    problems.warning(['routes', index], `The route ${quote(route.name)} never matches: ${why}, or remove it.`);
  }
  const fed = new Set(farm.routes.flatMap((route) => ('to' in route ? route.to : [])));
  for (const stream of Object.keys(farm.streams).filter((name) => !fed.has(name))) {
    problems.warning(['streams', stream], `No route feeds the stream ${stream}. Add one, or remove it.`, 'key');
  }
}
