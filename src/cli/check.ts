import { checkRoutes, readRoutesFile } from '../config/load.ts';
import { formatProblem } from '../config/problems.ts';
import { count } from '../text/text.ts';
import { localCommand, routesOption } from './options.ts';
import { answer } from './output.ts';

export const command = localCommand('check', 'validate the routes file and run its tests')
  .argument('[file]', 'the same as --routes')
  .addOption(routesOption)
  .action(async (given, options) => {
    const file = given ?? options.routes;
    const { farm, problems, tests } = checkRoutes(await readRoutesFile(file), file);
    const errors = problems.filter(({ severity }) => severity === 'error').length;
    const warnings = count(problems.length - errors, 'warning');
    const summary = farm
      ? `${file} is fine: ${count(farm.routes.length, 'route')}, ${count(tests, 'test')} passed, ${warnings}.`
      : `${file} has ${count(errors, 'error')} and ${warnings}.`;
    answer(options, { ok: !!farm, problems }, () => [...problems.map(formatProblem), summary].join('\n'), !!farm);
  });
