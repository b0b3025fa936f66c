import { compileCondition } from '../rules/condition.ts';
import type { Condition, Farm, Route, StreamSettings } from '../rules/farm.ts';
import type { Vocabulary } from '../rules/logic-scope.ts';
import { vocabularyOf } from '../rules/vocabulary.ts';
import { didYouMean } from '../text/suggest.ts';
import { printable, quote } from '../text/text.ts';
import { compileFields } from './compile-fields.ts';
import type { Draft } from './draft.ts';
import { declaredName } from './names.ts';
import type { Path, Problems } from './problems.ts';

function compileStreams(draft: Draft, fields: Farm['fields'], problems: Problems): Record<string, StreamSettings> {
  const streams: Record<string, StreamSettings> = {};
  for (const [name, entry] of draft.streams) {
    if (!entry) continue;
    const { alarms, fair_by: fairBy } = entry;
    if (fairBy !== undefined && !Object.hasOwn(fields, fairBy)) {
      const hint =
        didYouMean(fairBy, Object.keys(fields)) ||
        ` Declare it under "fields", as in ${printable(fairBy, 60)}: { type: string }.`;
      problems.error(['streams', name, 'fair_by'], `The field ${quote(fairBy)} is not declared.${hint}`);
    }
    streams[name] = {
      requires: entry.requires,
      timeoutMs: entry.timeout,
      leaseMs: entry.lease,
      attempts: entry.attempts,
      retryDelayMs: entry.retry_delay,
      ttlMs: entry.ttl,
      fairBy,
      promoteAfterMs: entry.promote_after,
      alarms: { depth: alarms.depth, oldestMs: alarms.oldest, noWorkersMs: alarms['no-workers'] },
    };
  }
  return streams;
}

function compileWhen(when: unknown, vocabulary: Vocabulary, path: Path, problems: Problems): Condition | undefined {
  const compiled = compileCondition(when, vocabulary);
  if ('condition' in compiled) return compiled.condition;
  for (const problem of compiled.problems) problems.error([...path, ...problem.path], problem.message, problem.offset);
  return undefined;
}

/** A route with a mistake in it is left out. */
function compileRoutes(draft: Draft, vocabulary: Vocabulary, problems: Problems): Route[] {
  const streams = [...draft.streams.keys()];
  return draft.routes.flatMap((entry, index): Route[] => {
    if (!entry) return [];
    const path = ['routes', index];
    const { name, to, reject } = entry;
    const tiers = entry.tier?.flatMap(
      (tier, at) => declaredName('tier', tier, draft.tiers, [...path, 'tier', at], problems) ?? [],
    );
    const when =
      entry.when === undefined ? undefined : compileWhen(entry.when, vocabulary, [...path, 'when'], problems);
    if ((to === undefined) === (reject === undefined)) {
      problems.error(path, `The route ${quote(name)} needs either "to: <stream>" or "reject: <message>".`);
      return [];
    }
    if (reject !== undefined) return [{ name, tiers, when, reject: printable(reject.replace(/\s+/g, ' ')) }];
    const stream = declaredName('stream', to ?? '', streams, [...path, 'to'], problems);
    if (streams.length === 0) problems.error([...path, 'to'], `Declare the stream ${quote(to)} under "streams".`);
    return stream === undefined ? [] : [{ name, tiers, when, to: stream }];
  });
}

/** The farm is usable only if `problems` has no errors afterwards. */
export function compileFarm(draft: Draft, problems: Problems): Farm {
  const { settings, tiers = [] } = draft;
  const fields = compileFields(draft, problems);
  return {
    format: 1,
    namespace: settings.namespace,
    tiers,
    fields,
    streams: compileStreams(draft, fields, problems),
    routes: compileRoutes(draft, vocabularyOf({ tiers, fields }), problems),
    priorityScale: settings.priority_scale,
    streamReplicas: settings.stream_replicas,
    historyMs: settings.history,
    historyBytes: settings.history_size,
    duplicateWindowMs: settings.duplicate_window,
  };
}
