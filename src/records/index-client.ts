import { Worker as Thread } from 'node:worker_threads';
import { UsageError } from '../job/errors.ts';
import type { Log } from '../job/log.ts';
import type { JobIndex } from './job-index.ts';

export interface IndexPlace {
  /** Undefined for an index in memory. */
  folder: string | undefined;
  name: string;
  /** Whether to discard what is there. */
  afresh: boolean;
}

export interface ToIndex {
  method: keyof JobIndex;
  values: unknown[];
}

export type FromIndex = { answer: unknown } | { misuse: string } | { notOnDisk: string };

const SQLITE_FULL = 13;

/** Calls the index on its thread. The answers come in the order of the calls. */
export class IndexClient {
  private readonly log: Log;
  private readonly open: PromiseWithResolvers<unknown>[] = [];
  private place: IndexPlace;
  private thread: Thread | undefined;

  constructor(folder: string, name: string, log: Log) {
    this.place = { folder, name, afresh: false };
    this.log = log;
  }

  call<Method extends keyof JobIndex>(
    method: Method,
    ...values: Parameters<JobIndex[Method]>
  ): Promise<ReturnType<JobIndex[Method]>> {
    const call = Promise.withResolvers<unknown>();
    this.open.push(call);
    (this.thread ??= this.start()).postMessage({ method, values } satisfies ToIndex);
    return call.promise as Promise<ReturnType<JobIndex[Method]>>;
  }

  async close(): Promise<void> {
    // A thread that has failed has nothing left to close.
    if (this.thread) await this.call('close').catch(() => {});
  }

  private start(): Thread {
    const thread = new Thread(`${import.meta.dirname}/index-thread.js`, {
      workerData: this.place,
      execArgv: [],
      resourceLimits: { maxYoungGenerationSizeMb: 6 },
    });
    let failure = new Error('The index is closed.');
    thread.on('message', (message: FromIndex) => {
      if ('answer' in message) return this.open.shift()?.resolve(message.answer);
      if ('misuse' in message) return this.open.shift()?.reject(new UsageError(message.misuse));
      const mend = 'Give --cache-dir a folder that can be written.';
      this.log.warn(
        {},
        `The index of jobs is kept in memory, and not in ${this.place.folder} (${message.notOnDisk}). ${mend}`,
      );
    });
    thread.on('error', (error: Error & { errcode?: number }) => {
      const isFull = error.errcode === SQLITE_FULL;
      failure = new Error(
        `The index of jobs has failed, and is rebuilt${isFull ? ' in memory' : ''}: ${error.message}`,
      );
      this.log.warn({}, failure.message);
      this.place = { ...this.place, afresh: true, ...(isFull && { folder: undefined }) };
    });
    thread.on('exit', () => {
      this.thread = undefined;
      for (const call of this.open.splice(0)) call.reject(failure);
    });
    return thread;
  }
}
