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
  id: number;
  method: keyof JobIndex;
  values: unknown[];
}

export type FromIndex = { id: number; answer: unknown } | { id: number; misuse: string } | { notOnDisk: string };

const SQLITE_FULL = 13;

/** Calls the index on its thread. Calls begin in their order, and only a selection lets later ones pass. */
export class IndexClient {
  private readonly log: Log;
  private readonly open = new Map<number, PromiseWithResolvers<unknown>>();
  private calls = 0;
  private place: IndexPlace;
  private thread: Thread | undefined;

  constructor(folder: string, name: string, log: Log) {
    this.place = { folder, name, afresh: false };
    this.log = log;
  }

  call<Method extends keyof JobIndex>(
    method: Method,
    ...values: Parameters<JobIndex[Method]>
  ): Promise<Awaited<ReturnType<JobIndex[Method]>>> {
    const call = Promise.withResolvers<unknown>();
    this.open.set(++this.calls, call);
    (this.thread ??= this.start()).postMessage({ id: this.calls, method, values } satisfies ToIndex);
    return call.promise as Promise<Awaited<ReturnType<JobIndex[Method]>>>;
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
      if ('id' in message) {
        const call = this.open.get(message.id);
        this.open.delete(message.id);
        return 'answer' in message ? call?.resolve(message.answer) : call?.reject(new UsageError(message.misuse));
      }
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
      for (const call of this.open.values()) call.reject(failure);
      this.open.clear();
    });
    return thread;
  }
}
