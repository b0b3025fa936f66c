import { Refusal } from '../job/reasons.ts';
import { quote } from '../text/text.ts';
import { BUILT_IN_FIELDS, type Field, type FieldValue, isBuiltInField } from '../rules/farm.ts';
import { asPriority, asType } from '../rules/fields.ts';
import { parseSource } from '../rules/source.ts';
import type { Draft } from './draft.ts';
import { declaredName } from './names.ts';
import type { Problems } from './problems.ts';

const FIELD_NAME = /^[A-Za-z_$][\w$]{0,63}$/;

function compileDefault(
  name: string,
  given: unknown,
  field: Field,
  draft: Draft,
  problems: Problems,
): FieldValue | undefined {
  const path = ['fields', name, 'default'];
  const value = asType(given, field.type);
  if (value === undefined) return problems.error(path, `The default ${quote(given)} is not of type ${field.type}.`);
  if (name === 'id') return problems.error(path, 'id cannot have a default: a job without one gets its own.');
  if (name === 'tier') return declaredName('tier', String(value), draft.tiers, path, problems);
  if (name !== 'priority') return value === '' ? undefined : value;
  const priority = asPriority(value, draft.settings.priority_scale);
  return priority instanceof Refusal ? problems.error(path, priority.detail) : priority;
}

export function compileFields(draft: Draft, problems: Problems): Record<string, Field> {
  const fields: Record<string, Field> = { ...BUILT_IN_FIELDS };
  for (const [name, entry] of draft.fields) {
    const path = ['fields', name];
    if (!FIELD_NAME.test(name) || name in Object.prototype) {
      const mend = `Use letters, digits and "_", and name the job's key in "from".`;
      problems.error(path, `${quote(name)} cannot be a field's name. ${mend}`, 'key');
      continue;
    }
    if (!entry) continue;
    const builtIn: Field | undefined = isBuiltInField(name) ? BUILT_IN_FIELDS[name] : undefined;
    const type = builtIn?.type ?? entry.type;
    if (!type) {
      problems.error(path, `The field ${name} needs a type: string, number, boolean or list.`, 'key');
      continue;
    }
    if (builtIn && (entry.type === 'list' || entry.type === 'boolean')) {
      problems.error([...path, 'type'], `${name} is one word or number. Remove "type".`);
    }
    const from = entry.from?.flatMap(
      (text, index) =>
        parseSource(text) ??
        problems.error(
          [...path, 'from', index],
          `${quote(text)} is not a source. Write header.<name>, body.a.b or body/a/b.`,
        ) ??
        [],
    );
    const field: Field = { ...builtIn, type, from: from ?? builtIn?.from ?? [{ path: [name] }] };
    if (entry.default !== undefined && entry.default !== null) {
      field.default = compileDefault(name, entry.default, field, draft, problems);
    }
    fields[name] = field;
  }
  return fields;
}
