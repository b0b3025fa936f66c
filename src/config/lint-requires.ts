import { holds } from '../rules/evaluate.ts';
import type { Facts, Farm, Logic, Route } from '../rules/farm.ts';
import { takesTier } from '../rules/route-table.ts';
import { nearest } from '../text/suggest.ts';
import { quote } from '../text/text.ts';
import type { Problems } from './problems.ts';

/** Whether a condition can hold, given only some of its fields. A part that reads another field may. */
function mayHold(logic: Logic, facts: Facts): boolean {
  const parts = typeof logic === 'object' && logic !== null && !Array.isArray(logic) ? logic : {};
  if (Array.isArray(parts.and)) return parts.and.every((part) => mayHold(part, facts));
  if (Array.isArray(parts.or)) return parts.or.some((part) => mayHold(part, facts));
  const read = JSON.stringify(logic).matchAll(/"var":\[?"([^"]+)"/g);
  return read.some(([, name = '']) => !Object.hasOwn(facts, name)) || holds({ logic }, facts);
}

/** Amounts over `most` that fall on each side of every number in the conditions. */
function amountsOver(most: number, routes: Route[]): number[] {
  const numbers = routes
    .flatMap(({ when }) => JSON.stringify(when?.logic ?? true).match(/\d+(?:\.\d+)?/g) ?? [])
    .map(Number);
  const amounts = [most, ...new Set(numbers)]
    .flatMap((number) => [number, number + 1])
    .filter((amount) => amount > most);
  return amounts.toSorted((a, b) => a - b).slice(0, 40);
}

/** The first route into `stream` that a job can take which asks for more of `name` than the stream's workers need have. */
function routeOver(
  farm: Farm,
  stream: string,
  name: string,
  most: number,
): { route: Route; amount: number } | undefined {
  const feeds = (route: Route): boolean => 'to' in route && route.to === stream;
  for (const tier of farm.tiers) {
    const routes = farm.routes.filter((route) => takesTier(route, tier));
    if (!routes.some(feeds)) continue;
    for (const amount of amountsOver(
      most,
      routes.filter(({ when }) => when?.fields.includes(name)),
    )) {
      const facts = { tier, [name]: amount };
      const taken = routes.findIndex(({ when }) => !when || holds(when, facts));
      const route = routes
        .slice(0, taken < 0 ? undefined : taken + 1)
        .find((each) => feeds(each) && mayHold(each.when?.logic ?? true, facts));
      if (route) return { route, amount };
    }
  }
  return undefined;
}

/** What would send a job to a machine that cannot run it. These are warnings, so that a file which was in force still opens. */
export function lintRequires(farm: Farm, problems: Problems): void {
  const numbers = Object.keys(farm.fields).filter((name) => farm.fields[name]?.type === 'number');
  for (const [stream, { requires }] of Object.entries(farm.streams)) {
    for (const [name, most] of Object.entries(requires)) {
      const meant = numbers.includes(name)
        ? undefined
        : nearest(
            name,
            numbers.filter((field) => !Object.hasOwn(requires, field)),
          );
      if (meant)
        problems.warning(
          ['streams', stream, 'requires', name],
          `${quote(name)} is no field, so nothing compares it with what jobs ask for. Did you mean "${meant}"?`,
          'key',
        );
      const over = numbers.includes(name) ? routeOver(farm, stream, name, most) : undefined;
      if (!over) continue;
      const mend = `Put a route before it for ${name} > ${most}.`;
      problems.warning(
        ['routes', farm.routes.indexOf(over.route)],
        `The route ${quote(over.route.name)} lets a job with ${name} ${over.amount} into ${stream}, whose workers need only ${most}. ${mend}`,
      );
    }
  }
}
