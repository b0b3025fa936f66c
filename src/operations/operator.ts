import { connectBroker } from '../farm/broker.ts';
import { requireCurrentLayout } from '../farm/layout.ts';
import type { Priority } from '../job/priority.ts';
import { explained } from '../nats/errors.ts';
import { BROKER_OPTIONS, type BrokerOptions } from '../nats/options.ts';
import { readStatus } from '../observe/read-status.ts';
import type { FarmStatus } from '../observe/status.ts';
import type { Group } from '../records/filter.ts';
import type { Control } from '../records/questions.ts';
import type { JobEnd, WaitOptions } from '../submit/wait.ts';
import { checkOptionNames } from '../text/suggest.ts';
import { control, type ControlOptions, type ControlResult, priorityOf } from './control.ts';
import { groupJobs, type ListedJob, listJobs, waitForJobs } from './jobs.ts';
import { followLog, type JobLog, logOf } from './logs.ts';
import { type Selection, SELECTION_KEYS } from './selection.ts';
import { why } from './why.ts';
import { drainHost, type DrainResult, listWorkers, type Workers } from './workers.ts';

type Change = (selection: Selection, options?: ControlOptions) => Promise<ControlResult>;

/** What the command line does for a wrangler. */
export interface Operator extends AsyncDisposable {
  status(): Promise<FarmStatus>;
  why(id: string): ReturnType<typeof why>;
  /** Newest first. */
  jobs(selection?: Selection, options?: { limit?: number }): AsyncGenerator<ListedJob>;
  groups(selection: Selection, by: string | string[]): Promise<Group[]>;
  wait(selection: Selection, options?: WaitOptions): Promise<JobEnd[]>;
  logs(id: string, options?: { attempt?: number }): Promise<JobLog>;
  follow(id: string, options?: { signal?: AbortSignal }): AsyncGenerator<string>;
  cancel: Change;
  hold: Change;
  release: Change;
  retry: Change;
  priority(to: Priority, selection: Selection, options?: ControlOptions): Promise<ControlResult>;
  workers(): Promise<Workers>;
  drain(host: string): Promise<DrainResult>;
  undrain(host: string): Promise<DrainResult>;
  close(): Promise<void>;
}

/** A misspelt key would widen the selection. */
function checked(selection: Selection): Selection {
  checkOptionNames(selection, SELECTION_KEYS);
  return selection;
}

/** Connects to a farm, to find its jobs and act on them. */
export async function createOperator(options: BrokerOptions = {}): Promise<Operator> {
  checkOptionNames(options, BROKER_OPTIONS);
  const broker = await connectBroker(options, 'operator');
  const plainly = <Result>(task: () => Promise<Result>): Promise<Result> =>
    Promise.try(task).catch((error: unknown) => Promise.reject(explained(error)));
  await plainly(() => requireCurrentLayout(broker)).catch(async (error: unknown) => {
    await broker.close();
    throw error;
  });
  const change =
    (what: () => Control): Change =>
    (selection, how = {}) =>
      plainly(() => {
        checkOptionNames(how, ['dryRun', 'onProgress']);
        return control(broker, what(), checked(selection), how);
      });
  return {
    status: () => plainly(() => readStatus(broker)),
    why: (id) => plainly(() => why(broker, id)),
    async *jobs(selection = {}, { limit } = {}) {
      for await (const page of listJobs(broker, checked(selection), limit)) yield* page.jobs;
    },
    groups: (selection, by) => plainly(() => groupJobs(broker, checked(selection), by)),
    wait: (selection, how = {}) => plainly(() => waitForJobs(broker, checked(selection), how)),
    logs: (id, { attempt } = {}) => plainly(() => logOf(broker, id, attempt)),
    follow: (id, { signal } = {}) => followLog(broker, id, signal),
    cancel: change(() => ({ action: 'cancel' })),
    hold: change(() => ({ action: 'hold' })),
    release: change(() => ({ action: 'release' })),
    retry: change(() => ({ action: 'retry' })),
    priority: (to, selection, how) => change(() => ({ action: 'priority', to: priorityOf(to) }))(selection, how),
    workers: () => plainly(() => listWorkers(broker)),
    drain: (host) => plainly(() => drainHost(broker, host, true)),
    undrain: (host) => plainly(() => drainHost(broker, host, false)),
    close: () => broker.close(),
    [Symbol.asyncDispose]: () => broker.close(),
  };
}
