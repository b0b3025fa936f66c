import { loadFarm } from '../config/load.ts';
import { checkedHeaderLine, headerBlock } from '../job/headers.ts';
import { Refusal } from '../job/reasons.ts';
import { describeFact, Rules } from '../rules/decide.ts';
import { routesTried } from '../rules/explain.ts';
import { splitJobs } from '../submit/batch-file.ts';
import { isJson } from '../text/json-text.ts';
import { decodeText } from '../text/text.ts';
import { readInput } from './input.ts';
import { localCommand, pairs, routesOption } from './options.ts';
import { answer, warn } from './output.ts';

export const command = localCommand('explain', 'show where a job would go, and why')
  .argument('[file]', 'the job (default: standard input)')
  .addOption(routesOption)
  .option('-H, --header <name:value>', 'a header of the job', pairs(':'))
  .action(async (file, options) => {
    const farm = await loadFarm(options.routes);
    const header = headerBlock((options.header ?? []).map(([name, value]) => checkedHeaderLine(name, value)).join(''));
    const body = await readInput(file ?? '-');
    const decision = new Rules(farm).decide({ header, body });
    if (
      decision.outcome instanceof Refusal &&
      splitJobs(decodeText(body) ?? '')
        .filter(({ text }) => isJson(text))
        .take(2)
        .toArray().length > 1
    ) {
      warn('This looks like several jobs, and explain takes one. For a batch, use "render-router submit --dry-run".');
    }
    const { outcome, facts, route } = decision;
    const tried = routesTried(farm, decision);
    const read = Object.entries(facts).filter(([, value]) => value !== undefined || tried.length > 0);
    const fields = Object.fromEntries(read.map(([name, value]) => [name, value ?? null]));
    const text = (): string =>
      [
        ...(read.length > 0 ? ['Fields', ...read.map(([name, value]) => `  ${name}: ${describeFact(value)}`)] : []),
        ...(tried.length > 0
          ? ['Routes', ...tried.map((step) => `  ${step.matched ? 'yes' : 'no '} ${step.route}: ${step.why}`)]
          : []),
        outcome instanceof Refusal
          ? `Would be dead-lettered as ${outcome.reason}: ${outcome.detail}`
          : `Goes to ${outcome.stream} with ${outcome.priority} priority.`,
      ].join('\n');
    const result = outcome instanceof Refusal ? { reason: outcome.reason, detail: outcome.detail, route } : outcome;
    answer(options, { ...result, fields, routes: tried }, text, !(outcome instanceof Refusal));
  });
