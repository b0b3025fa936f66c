import { createReadStream } from 'node:fs';
import { FarmError, messageOf, UsageError } from '../job/errors.ts';
import type { Farm } from '../rules/farm.ts';
import { decodeText } from '../text/text.ts';
import { compileFarm } from './compile.ts';
import { readDraft } from './draft.ts';
import { lintRequires } from './lint-requires.ts';
import { lintRoutes, lintTiers } from './lint.ts';
import { checkCounts, checkNames } from './names.ts';
import { formatProblem, type Problem, Problems } from './problems.ts';
import { runTests } from './run-tests.ts';
import { readYaml } from './yaml.ts';

const MAX_FILE_BYTES = 512 * 1024;
const PROBLEMS_SHOWN = 500;

export interface Checked {
  /** Undefined when there is an error. */
  farm: Farm | undefined;
  problems: Problem[];
  tests: number;
}

function check(bytes: Uint8Array, problems: Problems): { farm: Farm; tests: number } | undefined {
  if (bytes.length > MAX_FILE_BYTES)
    return problems.error([], `The file is over its size limit of ${MAX_FILE_BYTES / 1024} KiB.`);
  const text = decodeText(bytes);
  if (text === undefined) return problems.error([], 'The file is not UTF-8 text. Save it as UTF-8.');
  const yaml = readYaml(text.replace(/\r\n?/g, '\n'), problems);
  if (!yaml) return undefined;
  const draft = readDraft(yaml.value, problems);
  if (!checkCounts(draft, problems)) return undefined;
  checkNames(draft, problems);
  const farm = compileFarm(draft, problems);
  const compiled = !problems.hasErrors;
  if (compiled) for (const lint of [lintRoutes, lintRequires]) lint(farm, problems);
  else lintTiers(draft, problems);
  runTests(draft, compiled ? farm : undefined, problems);
  return { farm, tests: draft.tests.length };
}

export function checkRoutes(bytes: Uint8Array, file: string): Checked {
  const problems = new Problems(file);
  const result = check(bytes, problems);
  return {
    farm: problems.hasErrors ? undefined : result?.farm,
    problems: problems.inOrder(),
    tests: result?.tests ?? 0,
  };
}

/** Reads at most one byte past the size limit. */
export async function readRoutesFile(file: string): Promise<Buffer> {
  try {
    return Buffer.concat(await createReadStream(file, { end: MAX_FILE_BYTES }).toArray());
  } catch (error) {
    throw new FarmError(
      `Cannot read ${file} (${messageOf(error)}). Name it with --routes, or run "render-router init".`,
    );
  }
}

/** The farm in a file that has no errors and agrees with `namespace`, if one is given. */
export function farmOf({ farm, problems }: Checked, namespace?: string): Farm {
  if (!farm) {
    const more =
      problems.length > PROBLEMS_SHOWN ? [`"render-router check" lists ${problems.length - PROBLEMS_SHOWN} more.`] : [];
    const errorsFirst = problems.toSorted(
      (a, b) => Number(a.severity === 'warning') - Number(b.severity === 'warning'),
    );
    throw new FarmError([...errorsFirst.slice(0, PROBLEMS_SHOWN).map(formatProblem), ...more].join('\n'));
  }
  if (namespace !== undefined && namespace !== farm.namespace) {
    throw new UsageError(
      `The namespace is "${namespace}", but the routes file has "${farm.namespace}". Make them agree, or restart the router to change it.`,
    );
  }
  return farm;
}

export async function loadFarm(file: string, namespace?: string): Promise<Farm> {
  return farmOf(checkRoutes(await readRoutesFile(file), file), namespace);
}
