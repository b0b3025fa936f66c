import { basename } from 'node:path';
import { UsageError } from '../job/errors.ts';
import type { JobBytes } from '../job/message.ts';
import { valueAtPath } from '../rules/content.ts';
import type { Decision, Rules } from '../rules/decide.ts';
import { sourceAt } from '../text/json-text.ts';
import { parseDecimal, quote } from '../text/text.ts';
import { PermanentError } from './job.ts';

/** `{scene}`, `{settings.frame}` or `{frame:04d}`. `{{scene}}` and `${HOME}` are left to the command. */
const PLACEHOLDER = /\{(\{[A-Za-z_][\w.-]*(?::\d*d)?\})\}|(?<!\$)\{([A-Za-z_][\w.-]*)(?::(\d{0,3})d)?\}/g;
const SHELL = /^(?:a|ba|da|k|z|c|tc|fi)?sh$/;
const MAX_ARGUMENT_BYTES = 100_000;

const firstPlaceholder = (argument: string): RegExpExecArray | undefined =>
  [...argument.matchAll(PLACEHOLDER)].find((match) => match[2]);

/** Refuses a command in which a job's value would choose the program, an option, or a shell's code. */
export function checkTemplate(command: readonly string[]): void {
  for (const [index, argument] of command.entries()) {
    const placeholder = firstPlaceholder(argument);
    if (!placeholder) continue;
    if (index === 0)
      throw new UsageError(
        'A job cannot choose the program. Give its name in full, and each argument as a word of its own.',
      );
    if (/^-+$|^--[^=]*$/.test(argument.slice(0, placeholder.index))) {
      throw new UsageError(`In ${quote(argument)} a job would choose the option. Write --name=${placeholder[0]}.`);
    }
    const isScript =
      /^-\w*c$/.test(command[index - 1] ?? '') && command.slice(0, index).some((word) => SHELL.test(basename(word)));
    if (isScript) {
      throw new UsageError(
        `A shell would run the value of ${placeholder[0]} as code. Pass it after the script: sh -c '… "$1"' sh ${placeholder[0]}`,
      );
    }
  }
}

/** The body's own text for a number, so that 64 bits survive; else a declared field, which may be a header. */
function valueOf(name: string, { content, facts }: Decision): string | undefined {
  const path = name.split('.');
  const value = valueAtPath(content.json, path) ?? undefined;
  if (value !== undefined) return typeof value === 'string' ? value : sourceAt(content.text, path);
  return Object.hasOwn(facts, name) ? facts[name]?.toString() : undefined;
}

/** `3`, `3.0` and `"0003"` are the same. Its digits are kept as text, so that 64 bits survive. */
function wholeNumber(placeholder: string, value: string, width: number): string {
  const number = /e/i.test(value) ? parseDecimal(value.trim()) : undefined;
  const [, sign, digits] =
    /^([+-]?)(\d+)(?:\.0*)?$/.exec(Number.isSafeInteger(number) ? String(number) : value.trim()) ?? [];
  if (digits === undefined)
    throw new PermanentError(`${placeholder} needs a whole number, and the job has ${quote(value)}.`);
  const minus = sign === '-' && BigInt(digits) > 0n ? '-' : '';
  return (
    minus +
    BigInt(digits)
      .toString()
      .padStart(width - minus.length, '0')
  );
}

/** Each argument stays one argument. A job whose values cannot be passed safely fails for good. */
export function fillArguments(template: readonly string[], job: JobBytes, id: string, rules: Rules): string[] {
  let decision: Decision | undefined;
  return template.map((argument) => {
    const filled = argument.replace(PLACEHOLDER, (placeholder, literal?: string, name: string = '', width?: string) => {
      if (literal) return literal;
      const value = name === 'id' ? id : valueOf(name, (decision ??= rules.decide(job)));
      if (value === undefined)
        throw new PermanentError(`The command needs ${placeholder}, and the job has no such value.`);
      if (value.includes('\0')) throw new PermanentError(`The value of ${placeholder} has a NUL character.`);
      return width === undefined ? value : wholeNumber(placeholder, value, Number(width));
    });
    if (filled.startsWith('-') && !argument.startsWith('-')) {
      throw new PermanentError(`${argument} is ${quote(filled)}, which the command would take for an option.`);
    }
    if (filled !== argument && Buffer.byteLength(filled) > MAX_ARGUMENT_BYTES) {
      throw new PermanentError(`${argument} is over ${MAX_ARGUMENT_BYTES} bytes. Read it from RENDER_JOB_FILE.`);
    }
    return filled;
  });
}
