import { showLetter, shownLetter, type WholeLetter } from '../../operations/dead-letters/show.ts';
import { brokerCommand } from '../options.ts';
import { answer } from '../output.ts';
import { withBroker } from '../with-broker.ts';

function letterText(letter: WholeLetter, body: string): string {
  const { id, reason, detail, host, attempts, exitCode, signal, stdout, stderr, history, headers, rawHeaders } = letter;
  const facts = Object.entries({ host, attempts, 'exit code': exitCode, signal }).flatMap(([name, value]) =>
    value === undefined ? [] : `${name}: ${value}`,
  );
  const section = (title: string, lines: string[]): string[] =>
    lines.length > 0 ? [title, ...lines.map((line) => `  ${line}`)] : [];
  return [
    `${id} is dead (${reason}): ${detail}`,
    ...facts.map((fact) => `  ${fact}`),
    ...section('History', history),
    ...section('End of stdout', stdout?.trimEnd().split('\n') ?? []),
    ...section('End of stderr', stderr?.trimEnd().split('\n') ?? []),
    ...section(
      'Headers',
      rawHeaders?.trimEnd().split('\r\n') ?? Object.entries(headers).map(([name, value]) => `${name}: ${value}`),
    ),
    'Body',
    body.replaceAll('\r\n', '\n').replaceAll('\t', '  '),
  ].join('\n');
}

export const show = brokerCommand('show', 'print a dead letter whole, with its history')
  .argument('<id>')
  .option('--body', "write only the job's bytes")
  .action((id, options) =>
    withBroker(options, 'operator', async (broker) => {
      const letter = await showLetter(broker, id);
      if (options.body && !process.stdout.isTTY) return void process.stdout.write(letter.body);
      const shown = shownLetter(letter);
      answer(options, shown, () => letterText(letter, shown.body ?? `base64: ${shown.bodyBase64}`));
    }),
  );
