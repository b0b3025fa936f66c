import { explained } from '../nats/errors.ts';
import { FarmError, UsageError } from '../job/errors.ts';
import { decodeText } from '../text/text.ts';
import { isJsonType } from '../rules/content.ts';
import { splitJobs } from '../submit/batch-file.ts';
import type { JobInput } from '../submit/draft.ts';
import type { Receipt } from '../submit/receipt.ts';
import { FarmSubmitter } from '../submit/submitter.ts';
import { readInput } from './input.ts';
import { brokerCommand, pairs } from './options.ts';
import { reportEnds, reportReceipts, type Result } from './submit-report.ts';
import { withBroker } from './with-broker.ts';

interface Input {
  file: string;
  line: number;
  job: JobInput;
}

async function readJobs(file: string, headers: Record<string, string>): Promise<Input[]> {
  const bytes = await readInput(file);
  const name = file === '-' ? 'stdin' : file;
  const type = Object.entries(headers).find(([header]) => header.toLowerCase() === 'content-type')?.[1];
  if (!isJsonType(type)) return [{ file: name, line: 1, job: bytes }];
  const text = decodeText(bytes);
  if (text === undefined) throw new FarmError(`${name} is not UTF-8 text. Save it as UTF-8.`);
  const jobs = splitJobs(text).map(({ line, text: job }) => ({ file: name, line, job }));
  if (jobs.length === 0) throw new FarmError(`${name} holds no job.`);
  return jobs;
}

/** Adds each job's end to its receipt. */
async function follow(submitter: FarmSubmitter, receipts: Receipt[]): Promise<void> {
  const bar = (await import('./progress-bar.ts')).progressBar('Waiting for jobs');
  bar.update(0, receipts.length);
  const onProgress = (fraction: number): void =>
    bar.update(Number((fraction * receipts.length).toFixed(2)), receipts.length);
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
    const headers = Object.fromEntries(options.header ?? []);
    const inputs = (
      await Promise.all((files.length > 0 ? files : ['-']).map((file) => readJobs(file, headers)))
    ).flat();
    await withBroker(options, 'submitter', async (broker) => {
      const submitter = new FarmSubmitter(broker);
      await submitter.ready();
      const how = { tier: options.tier, priority: options.priority, again: options.again, key: options.key, headers };
      const jobs = inputs.map(({ job }) => job);
      const sent = options.dryRun ? [] : await submitter.submitAll(jobs, how);
      const results: Result[] = options.dryRun
        ? await Promise.all(jobs.map((job) => submitter.check(job, how).catch(explained)))
        : sent;
      const misuse = results.find((result) => result instanceof UsageError);
      if (misuse) throw misuse;

      const entries = inputs.map(({ file, line }, index) => ({ file, line, result: results[index] as Result }));
      reportReceipts(entries, options);
      if (options.wait)
        await follow(
          submitter,
          sent.filter((result): result is Receipt => !(result instanceof Error)),
        );
      reportEnds(entries, options);
      await submitter.close();
    });
  });
