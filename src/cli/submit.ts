import { UsageError } from '../job/errors.ts';
import { headersOfJobs, type InputJob, jobsOfInput } from '../submit/input.ts';
import type { Receipt } from '../submit/receipt.ts';
import { FarmSubmitter } from '../submit/submitter.ts';
import { readInput } from './input.ts';
import { brokerCommand, pairs } from './options.ts';
import { type Result, SubmitReport } from './submit-report.ts';
import { withBroker } from './with-broker.ts';

/** Adds each job's end to its receipt. */
async function follow(submitter: FarmSubmitter, receipts: Receipt[]): Promise<void> {
  const bar = (await import('./progress-bar.ts')).progressBar('Waiting for jobs');
  bar.update(0, receipts.length);
  const onProgress = (fraction: number): void => bar.update(fraction * receipts.length, receipts.length);
  const ends = await submitter.wait(receipts, { onProgress }).finally(bar.stop);
  for (const [index, end] of ends.entries()) Object.assign(receipts[index] ?? {}, end);
}

export const command = brokerCommand('submit', 'check jobs against the active rules, and send them')
  .argument('[files...]', 'JSON, a JSON array of jobs, or JSON Lines (default: standard input)')
  .option('--tier <tier>', 'the tier of every job')
  .option('--priority <priority>', 'high, normal, low or a number')
  .option('-H, --header <name:value>', 'a header for every job', pairs(':'))
  .option('--wait', 'follow the jobs to their ends; exit 1 unless all are done')
  .option('--dry-run', 'check the jobs, and send nothing')
  .option('--again', 'send a job as a new one even if the same was just sent')
  .option('--key <text>', "for a scheduler's retries: store each job once under this key, whatever became of it")
  .action(async (files, options) => {
    if (options.wait && options.dryRun) throw new UsageError('--dry-run sends nothing to wait for.');
    const headers = headersOfJobs(Object.fromEntries(options.header ?? []));
    const inputs: { file: string; jobs: Iterable<InputJob> }[] = [];
    for (const path of files.length > 0 ? files : ['-']) {
      const file = path === '-' ? 'stdin' : path;
      inputs.push({ file, jobs: jobsOfInput(await readInput(path), file, headers) });
    }
    const report = new SubmitReport(options);
    function* bodies(): Generator<Uint8Array> {
      for (const { file, jobs } of inputs) {
        for (const { line, body } of jobs) {
          report.expect(file, line);
          yield body;
        }
      }
    }
    await withBroker(options, 'submitter', async (broker) => {
      const submitter = new FarmSubmitter(broker);
      await submitter.ready();
      const { tier, priority, again, key } = options;
      await submitter[options.dryRun ? 'checkEach' : 'submitEach'](
        bodies(),
        { tier, priority, again, key, headers },
        (results: Result[]) => report.take(results),
      );
      report.summarise();
      if (options.wait) await follow(submitter, report.receipts());
      report.finish();
      await submitter.close();
    });
  });
