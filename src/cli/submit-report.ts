import { UnreachableError, UsageError } from '../job/errors.ts';
import { type Placement } from '../submit/draft.ts';
import { type Receipt, resultFacts } from '../submit/receipt.ts';
import type { JobEnd } from '../submit/wait.ts';
import { count, printable } from '../text/text.ts';
import { EXIT, reportEnds, warn, writeOut } from './output.ts';

type Accepted = Placement & Partial<Receipt> & Partial<JobEnd>;
export type Result = Accepted | Error;

/** One job of the input, and what became of it. */
interface Entry {
  file: string;
  line: number;
  result: Result;
}

interface Options {
  json?: boolean;
  dryRun?: boolean;
  wait?: boolean;
}

function receiptLine({ id, stream, priority, duplicate, state, warning }: Accepted, { dryRun }: Options): string {
  if (!duplicate) return `${id} ${dryRun ? 'would go to' : 'accepted for'} ${stream} (${priority})`;
  const notes = `${state ? `, which is ${state}` : ''}${warning ? `; ${warning}` : ''}`;
  return `${id} is a duplicate of a job already accepted for ${stream} (${priority})${notes}`;
}

function jsonLine({ file, line, result }: Entry): string {
  return `${JSON.stringify({ file, line, ...resultFacts(result) })}\n`;
}

/** Tells what became of jobs as their results come. It keeps them only for a wait. */
export class SubmitReport {
  private readonly options: Options;
  private readonly expected: Omit<Entry, 'result'>[] = [];
  private readonly kept: Entry[] = [];
  private readonly warnings = new Map<string, string | undefined>();
  /** Neighbours with the same problem share a line, since a wrong option gives it to every job. */
  private run: { file: string; first: number; last: number; problem: string } | undefined;
  private accepted = 0;
  private refused = 0;

  constructor(options: Options) {
    this.options = options;
  }

  expect(file: string, line: number): void {
    this.expected.push({ file, line });
  }

  async take(results: Result[]): Promise<void> {
    const { options } = this;
    const misuse = results.find((result) => result instanceof UsageError);
    if (misuse) throw misuse;
    const entries = this.expected
      .splice(0, results.length)
      .map((place, index) => ({ ...place, result: results[index] as Result }));
    const lines: string[] = [];
    for (const { file, line, result } of entries) {
      if (this.run && !(result instanceof Error && this.run.file === file && this.run.problem === result.message))
        this.endRun();
      if (result instanceof Error) {
        this.refused++;
        (this.run ??= { file, first: line, last: line, problem: result.message }).last = line;
        process.exitCode =
          result instanceof UnreachableError || process.exitCode === EXIT.unreachable ? EXIT.unreachable : EXIT.no;
        continue;
      }
      this.accepted++;
      if (!result.duplicate) this.warnings.set(result.stream, result.warning);
      if (!options.json) lines.push(receiptLine(result, options));
    }
    if (options.wait) this.kept.push(...entries);
    await writeOut(
      options.json && !options.wait
        ? entries.map(jsonLine).join('')
        : lines.map((line) => `${printable(line, Infinity)}\n`).join(''),
    );
  }

  /** Once all jobs are sent. */
  summarise(): void {
    const { accepted, refused } = this;
    this.endRun();
    for (const warning of this.warnings.values()) if (warning) warn(`warning: ${warning}`);
    if (refused > 0 && accepted > 0 && !this.options.dryRun)
      warn(
        `${count(refused, 'job')} of ${accepted + refused} not accepted. Mend them, and submit only those: a job that has ended would run again.`,
      );
  }

  receipts(): (Receipt & Partial<JobEnd>)[] {
    return this.kept.flatMap(({ result }) => (result instanceof Error ? [] : (result as Receipt)));
  }

  /** After any wait. */
  finish(): void {
    if (!this.options.wait) return;
    if (this.options.json) process.stdout.write(this.kept.map(jsonLine).join(''));
    reportEnds(this.receipts(), this.options);
  }

  private endRun(): void {
    const { run } = this;
    if (run) warn(`${run.file}:${run.first}${run.last > run.first ? `-${run.last}` : ''}: ${run.problem}`);
    this.run = undefined;
  }
}
