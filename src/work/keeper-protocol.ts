import type { BrokerOptions } from '../broker/options.ts';
import type { StreamSettings } from '../rules/farm.ts';
import type { Outcome } from './outcome.ts';
import type { Held, SlotMemory } from './slot-table.ts';

export interface KeeperData {
  options: BrokerOptions;
  stream: string;
  settings: StreamSettings;
  slots: SlotMemory;
}

export type ToKeeper =
  | { kind: 'settings'; settings: StreamSettings; takesJobs: boolean }
  /** Answered with the attempt's number, or 0 when the job is not to be run. */
  | { kind: 'acquire'; slot: number; held: Held }
  /** Answered with 1, or 0 when the lease was lost. Without an outcome, the job is only let go. */
  | { kind: 'settle'; slot: number; held: Held; outcome: Outcome | undefined }
  /** From now on, give up on a broker that does not answer. */
  | { kind: 'hurry' }
  | { kind: 'stop' };

export type FromKeeper =
  | { kind: 'ready' }
  | { kind: 'answer'; slot: number; value: number }
  | { kind: 'lost'; slot: number; reply: string }
  | { kind: 'refused'; message: string };
