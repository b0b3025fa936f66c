import { isDeepStrictEqual } from 'node:util';
import { duration } from '../text/text.ts';
import type { Farm, Route, StreamSettings } from '../rules/farm.ts';

const span = (ms: number | undefined): string => (ms === undefined ? 'none' : duration(ms / 1000));

function streamSettings({
  requires,
  timeoutMs,
  leaseMs,
  attempts,
  retryDelayMs,
  ttlMs,
  fairBy,
  promoteAfterMs,
  alarms,
}: StreamSettings): Record<string, unknown> {
  return {
    requires: JSON.stringify(requires),
    timeout: span(timeoutMs),
    lease: span(leaseMs),
    attempts,
    retry_delay: span(retryDelayMs),
    ttl: span(ttlMs),
    fair_by: fairBy ?? 'none',
    promote_after: span(promoteAfterMs),
    'alarms.depth': alarms.depth,
    'alarms.oldest': span(alarms.oldestMs),
    'alarms.no-workers': span(alarms.noWorkersMs),
  };
}

function farmSettings(farm: Farm): Record<string, unknown> {
  return {
    tiers: farm.tiers.join(', '),
    priority_scale: farm.priorityScale,
    stream_replicas: farm.streamReplicas,
    history: span(farm.historyMs),
    history_size: `${farm.historyBytes} bytes`,
    duplicate_window: span(farm.duplicateWindowMs),
  };
}

function routeSettings(route: Route): Record<string, unknown> {
  const outcome = 'to' in route ? route.to : `reject "${route.reject}"`;
  return { tier: route.tiers?.join(', ') ?? 'any', when: route.when?.text ?? 'always', to: outcome };
}

function changedValues(before: Record<string, unknown>, after: Record<string, unknown>): string[] {
  return Object.keys(after).flatMap((key) =>
    before[key] === after[key] ? [] : `${key} ${String(before[key])} → ${String(after[key])}`,
  );
}

function changedEntries<Entry>(
  kind: string,
  before: [string, Entry][],
  after: [string, Entry][],
  how?: (a: Entry, b: Entry) => string[],
): string[] {
  const [old, next] = [new Map(before), new Map(after)];
  const removed = before.flatMap(([name]) => (next.has(name) ? [] : `${kind} ${name} is removed`));
  const addedOrChanged = after.flatMap(([name, entry]) => {
    const was = old.get(name);
    if (was === undefined) return `${kind} ${name} is added`;
    return isDeepStrictEqual(was, entry)
      ? []
      : `${kind} ${name} changes${how ? `: ${how(was, entry).join(', ')}` : ''}`;
  });
  return [...addedOrChanged, ...removed];
}

/** One line for each setting, stream, field and route that differs. */
export function changesBetween(before: Farm, edited: Farm): string[] {
  // The stored farm has been through JSON, which drops undefined values.
  const after = JSON.parse(JSON.stringify(edited)) as Farm;
  const named = ({ routes }: Farm) => routes.map((route): [string, Route] => [route.name, route]);
  const orderOf = (farm: Farm, other: Farm): string[] => {
    const shared = new Set(other.routes.map(({ name }) => name));
    return farm.routes.map(({ name }) => name).filter((name) => shared.has(name));
  };
  return [
    ...changedValues(farmSettings(before), farmSettings(after)),
    ...changedEntries('stream', Object.entries(before.streams), Object.entries(after.streams), (a, b) =>
      changedValues(streamSettings(a), streamSettings(b)),
    ),
    ...changedEntries('field', Object.entries(before.fields), Object.entries(after.fields)),
    ...changedEntries('route', named(before), named(after), (a, b) =>
      changedValues(routeSettings(a), routeSettings(b)),
    ),
    ...(isDeepStrictEqual(orderOf(before, after), orderOf(after, before)) ? [] : ['the order of routes changes']),
  ];
}
