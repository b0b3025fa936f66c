import { createInterface } from 'node:readline/promises';
import { Command } from '@commander-js/extra-typings';
import { editOf } from '../dead-letter/edit.ts';
import { type Group, groupLetters } from '../dead-letter/list.ts';
import { type Forecast, forecastReplay, orderReplay, type Replayed } from '../dead-letter/order-replay.ts';
import { removeLetters } from '../dead-letter/remove.ts';
import { showLetter, type WholeLetter } from '../dead-letter/show.ts';
import { FarmError, UsageError } from '../job/errors.ts';
import { isReason } from '../job/reasons.ts';
import { count, decodeText, grouped, printable, quote } from '../job/text.ts';
import { filteringCommand, openLetters, requireFilter } from './dlq-filter.ts';
import { brokerCommand, pairs, wholeNumber } from './options.ts';
import { answer } from './output.ts';
import { progressBar } from './progress-bar.ts';
import { withBroker } from './with-broker.ts';

function groupText({ reason, count: jobs, oldest, letters }: Group): string {
  const lines = letters.map(({ id, time, detail }) => `  ${id}  ${time}  ${printable(detail, 200)}`);
  const more = jobs > letters.length ? [`  and ${grouped(jobs - letters.length)} more`] : [];
  return [`${reason}: ${count(jobs, 'job')}, since ${oldest}`, ...lines, ...more].join('\n');
}

const list = filteringCommand('list', 'group the dead letters by reason')
  .option('--limit <letters>', 'how many of the newest to show for each reason', wholeNumber(0, 1_000_000), 10)
  .action((ids, options) =>
    withBroker(options, 'operator', async (broker) => {
      const result = await groupLetters((await openLetters(broker, ids, options)).select(), options.limit);
      answer(options, result, () => result.reasons.map(groupText).join('\n') || 'No dead letters.');
    }),
  );

function letterText(letter: WholeLetter, body: string): string {
  const { id, reason, detail, host, attempts, exitCode, signal, stderr, history, headers, rawHeaders } = letter;
  const facts = Object.entries({ host, attempts, 'exit code': exitCode, signal }).flatMap(([name, value]) =>
    value === undefined ? [] : `${name}: ${value}`,
  );
  const section = (title: string, lines: string[]): string[] =>
    lines.length > 0 ? [title, ...lines.map((line) => `  ${line}`)] : [];
  return [
    `${id} is dead (${reason}): ${detail}`,
    ...facts.map((fact) => `  ${fact}`),
    ...section('History', history),
    ...section('End of stderr', stderr?.trimEnd().split('\n') ?? []),
    ...section(
      'Headers',
      rawHeaders?.trimEnd().split('\r\n') ?? Object.entries(headers).map(([name, value]) => `${name}: ${value}`),
    ),
    'Body',
    body.replaceAll('\r\n', '\n').replaceAll('\t', '  '),
  ].join('\n');
}

const show = brokerCommand('show', 'print a dead letter whole, with its history')
  .argument('<id>')
  .option('--body', "write only the job's bytes")
  .action((id, options) =>
    withBroker(options, 'operator', async (broker) => {
      const letter = await showLetter(broker, id);
      if (!letter)
        throw new FarmError(`There is no dead letter ${quote(id)}. "render-router why" says where a job is.`);
      const bytes = Buffer.from(letter.body);
      if (options.body && !process.stdout.isTTY) return void process.stdout.write(bytes);
      const isText = decodeText(bytes) !== undefined;
      const body = isText ? { body: bytes.toString() } : { body: undefined, bodyBase64: bytes.toString('base64') };
      answer(options, { ...letter, ...body }, () => letterText(letter, body.body ?? `base64: ${body.bodyBase64}`));
    }),
  );

function replayText({ replayed, destinations, stayed, jobs }: Replayed & { jobs?: Forecast[] }): string {
  const place = (to: string): string => (isReason(to) ? `the dead-letter stream again (${to})` : to);
  return [
    ...(jobs ?? []).map((job) => `${job.id} ${'to' in job ? `→ ${place(job.to)}` : `would stay: ${job.stays}`}`),
    `${count(replayed, 'job')} ${jobs ? 'would be ' : ''}replayed.`,
    ...Object.entries(destinations).map(([to, amount]) => `  ${grouped(amount)} to ${place(to)}`),
    ...(stayed > 0 ? [`${count(stayed, 'letter')} cannot be replayed${jobs ? '' : ': --dry-run says why'}.`] : []),
  ].join('\n');
}

const replay = filteringCommand('replay', 'submit dead letters again, under the current rules')
  .option('--dry-run', 'show where each would go now')
  .option('--set <field=value>', 'change one value of each job; may be repeated', pairs('='))
  .option('--rate <jobs>', 'most jobs a second', wholeNumber(1, 1e9))
  .action(async (ids, options) => {
    if (!options.dryRun) requireFilter(ids, options);
    await withBroker(options, 'operator', async (broker) => {
      const { rules, created, toRead, select } = await openLetters(broker, ids, options);
      const edits = (options.set ?? []).map(([name, value]) => editOf(name, value, rules.farm));
      const bar = progressBar('Replaying');
      const result = options.dryRun
        ? await forecastReplay(broker, select(), edits, rules)
        : await orderReplay(broker, select(), {
            edits,
            rate: options.rate,
            created,
            onProgress: (read) => bar.update(read, toRead),
          }).finally(bar.stop);
      const unknown = new Set(ids).size - result.replayed - result.stayed;
      const text = (): string =>
        replayText(result) + (unknown > 0 ? `\nNo dead letter has ${unknown} of these ids.` : '');
      answer(options, result, text, result.stayed === 0 && unknown <= 0);
    });
  });

async function confirm(question: string): Promise<boolean> {
  if (!process.stdin.isTTY) throw new UsageError(`${question} There is no terminal to ask on: add --yes.`);
  const prompt = createInterface({ input: process.stdin, output: process.stderr });
  return /^y(?:es)?$/i.test(
    (
      await prompt
        .question(`${question} [y/N] `)
        .catch(() => '')
        .finally(() => prompt.close())
    ).trim(),
  );
}

const purge = filteringCommand('purge', 'delete dead letters for good')
  .option('-y, --yes', 'do not ask first')
  .action(async (ids, options) => {
    requireFilter(ids, options);
    await withBroker(options, 'operator', async (broker) => {
      const { select } = await openLetters(broker, ids, options);
      const total = options.yes ? 0 : (await groupLetters(select(), 0)).total;
      if (total > 0 && !(await confirm(`Delete ${count(total, 'dead letter')} for good?`)))
        throw new FarmError('Nothing was deleted.');
      let purged = 0;
      for await (const { letters, page } of select()) {
        await removeLetters(broker, letters, page);
        purged += letters.length;
      }
      answer(options, { purged }, () => `Deleted ${count(purged, 'dead letter')}.`, purged >= new Set(ids).size);
    });
  });

export const command = new Command('dlq').description('list, show, replay and purge dead letters');
for (const subcommand of [list, show, replay, purge]) command.addCommand(subcommand);
