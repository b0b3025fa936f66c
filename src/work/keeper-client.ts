import { once } from 'node:events';
import { Worker as Thread } from 'node:worker_threads';
import { FarmError } from '../job/errors.ts';
import type { FromKeeper, Hold, KeeperData, ToKeeper } from './keeper-protocol.ts';
import type { Held } from './slot-table.ts';

export interface KeeperEvents {
  lost(slot: number, reply: string): void;
  /** Leases can no longer be kept. */
  failed(error: Error): void;
}

/** The worker's side of its keeper thread. */
export class Keeper {
  readonly ready: Promise<unknown>;
  private readonly thread: Thread;
  private readonly exited: Promise<void>;
  private readonly answers = new Map<number, (hold: Hold) => void>();
  private isGone = false;
  private lastSpare = 0;

  constructor(data: KeeperData, events: KeeperEvents) {
    this.thread = new Thread(`${import.meta.dirname}/keeper.js`, { workerData: data, execArgv: [] });
    this.ready = once(this.thread, 'message');
    this.thread.on('error', (error: Error) => events.failed(error));
    this.thread.on('message', (message: FromKeeper) => {
      if (message.kind === 'answer') this.answers.get(message.slot)?.(message.hold);
      else if (message.kind === 'lost') events.lost(message.slot, message.reply);
      else if (message.kind === 'refused') events.failed(new FarmError(message.message));
    });
    this.exited = new Promise((resolve) => {
      this.thread.on('exit', () => {
        this.isGone = true;
        for (const answer of this.answers.values()) answer(undefined);
        resolve();
      });
    });
  }

  tell(message: ToKeeper): void {
    this.thread.postMessage(message);
  }

  /** One question at a time for each slot. */
  ask(message: Extract<ToKeeper, { slot: number }>): Promise<Hold> {
    return new Promise((resolve) => {
      if (this.isGone) return resolve(undefined);
      this.answers.set(message.slot, resolve);
      this.tell(message);
    });
  }

  putBack(held: Held): Promise<Hold> {
    const slot = --this.lastSpare;
    return this.ask({ kind: 'put-back', slot, held }).finally(() => this.answers.delete(slot));
  }

  async stop(): Promise<void> {
    this.tell({ kind: 'stop' });
    await this.exited;
  }
}
