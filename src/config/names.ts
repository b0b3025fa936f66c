import { NAME_PATTERN, Names } from '../job/names.ts';
import { isReason } from '../job/reasons.ts';
import { didYouMean } from '../text/suggest.ts';
import { listOf, quote } from '../text/text.ts';
import type { Draft } from './draft.ts';
import type { Path, Problems } from './problems.ts';
import { NAME_RULE } from './schema.ts';

const MAX_STREAMS = 500;
const MAX_FIELDS = 500;

/** A name as it was declared, given in any letter case. Without a usable list there is nothing to check against. */
export function declaredName(
  kind: string,
  typed: string,
  declared: readonly string[] | undefined,
  path: Path,
  problems: Problems,
): string | undefined {
  if (!declared?.length || declared.includes(typed)) return typed;
  return (
    declared.find((name) => name.toLowerCase() === typed.toLowerCase()) ??
    problems.error(
      path,
      `The ${kind} ${quote(typed)} is not declared.${didYouMean(typed, declared)} Declared: ${listOf(declared)}.`,
    )
  );
}

function checkList(
  kind: string,
  entries: [name: string | undefined, path: Path][],
  pattern: RegExp,
  rule: string,
  problems: Problems,
): void {
  const seen = new Set<string>();
  for (const [name, path] of entries) {
    if (name === undefined) continue;
    const within = kind === 'stream' ? 'key' : undefined;
    if (!pattern.test(name)) problems.error(path, `${quote(name)} cannot be a ${kind}'s name. ${rule}`, within);
    if (seen.has(name.toLowerCase()))
      problems.error(path, `There is already a ${kind} ${quote(name)}. Rename one.`, within);
    seen.add(name.toLowerCase());
  }
}

/** Whether the file is small enough to check further. */
export function checkCounts({ streams, fields }: Draft, problems: Problems): boolean {
  if (streams.size > MAX_STREAMS) problems.error(['streams'], `A farm may have ${MAX_STREAMS} streams.`, 'key');
  if (fields.size > MAX_FIELDS) problems.error(['fields'], `A farm may have ${MAX_FIELDS} fields.`, 'key');
  return streams.size <= MAX_STREAMS && fields.size <= MAX_FIELDS;
}

export function checkNames({ tiers = [], streams, routes, settings }: Draft, problems: Problems): void {
  const label = /^[^\p{Cc}\p{Cs}]{1,100}$/u;
  const labelRule = 'Use one line of up to 100 characters.';
  const streamNames = [...streams.keys()];
  checkList(
    'tier',
    tiers.map((tier, index) => [tier, ['tiers', index]]),
    label,
    labelRule,
    problems,
  );
  checkList(
    'route',
    routes.map((route, index) => [route?.name, ['routes', index, 'name']]),
    label,
    labelRule,
    problems,
  );
  checkList(
    'stream',
    streamNames.map((name) => [name, ['streams', name]]),
    NAME_PATTERN,
    `NATS would refuse it. ${NAME_RULE}`,
    problems,
  );

  const names = new Names(settings.namespace);
  const system = new Set(names.systemStreams.map((name) => name.toLowerCase()));
  for (const name of streamNames) {
    const taken = [name, names.tierStream(name)].some((candidate) => system.has(candidate.toLowerCase()));
    if (taken || isReason(name.toLowerCase()) || name in Object.prototype) {
      problems.error(['streams', name], `The name ${quote(name)} is reserved. Choose another.`, 'key');
    }
  }
}
