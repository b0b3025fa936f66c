import type { WorkerPresence } from '../farm/presence.ts';
import type { BrokerOptions } from '../nats/options.ts';
import type { StreamSettings } from '../rules/farm.ts';
import type { Outcome } from './outcome.ts';
import type { Held, SlotMemory } from './slot-table.ts';

export interface KeeperData {
  options: BrokerOptions;
  stream: string;
  host: string;
  workerId: string;
  settings: StreamSettings;
  slots: SlotMemory;
  clockOffsetMs: number;
}

export type ToKeeper =
  | { kind: 'settings'; settings: StreamSettings; takesJobs: boolean; clockOffsetMs: number }
  | { kind: 'health'; health: Health }
  /** With `otherHosts`, a job that this host has failed is not started if one of those could take it. */
  | { kind: 'acquire'; slot: number; held: Held; otherHosts?: string[] }
  /** For a job that got no slot. `slot` is negative, and only names the answer. */
  | { kind: 'put-back'; slot: number; held: Held }
  /** Without an outcome, the job is only let go. */
  | { kind: 'settle'; slot: number; held: Held; outcome: Outcome | undefined }
  /** From now on, give up on a broker that does not answer. */
  | { kind: 'hurry' }
  | { kind: 'stop' };

/** Answers `acquire` and `settle`. Undefined when the job is not ours to run or to report on. */
export type Hold = { attempt: number; failedOn: string[]; isOffered?: boolean } | undefined;

export type Health = Pick<WorkerPresence, 'done' | 'failed' | 'doneMsAgo' | 'sick' | 'drained'>;

export type FromKeeper =
  | { kind: 'ready' }
  | { kind: 'answer'; slot: number; hold: Hold }
  | { kind: 'lost'; slot: number; reply: string }
  | { kind: 'refused'; message: string };
