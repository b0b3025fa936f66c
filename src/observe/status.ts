import type { StreamFigures } from '../records/figures.ts';

/** What `status --json` and `/api/status` give. A figure that could not be read is absent. */
export interface FarmStatus {
  namespace: string;
  time: string;
  revision: number;
  tiers: string[];
  alarms: Alarm[];
  routers: RouterStatus[];
  incoming?: IncomingStatus;
  streams: StreamStatus[];
  deadLetters?: { total: number; byReason: Record<string, number> };
  /** Lost jobs that have been neither sent again nor cancelled. Only a router knows. */
  lost?: { total: number };
  /** The fullest of the limits that the broker shows. */
  storage?: { what: string; usedBytes: number; limitBytes: number };
  /** Seconds between the points of each stream's `depths`. */
  depthStepSeconds?: number;
}

export interface Alarm {
  alarm: AlarmName;
  stream?: string;
  /** What is wrong. */
  message: string;
  /** What to do. */
  action: string;
  since: string;
}

export type AlarmName =
  | 'intake-failed'
  | 'lost-jobs'
  | 'sick-worker'
  | 'no-workers'
  | 'oldest'
  | 'depth'
  | 'routing-stalled'
  | 'dead-letters'
  | 'reload-failed'
  | 'drift'
  | 'storage';

export interface RouterStatus {
  host: string;
  lead: boolean;
  /** The hash of its file's rules, and whether they are the active ones. */
  rules: string;
  inForce: boolean;
  problem?: string;
}

export interface IncomingStatus {
  /** Jobs that are not in their streams yet, held-back ones included. */
  waiting: number;
  /** The age of the oldest job that is not in its stream, held-back ones included. */
  oldestSeconds: number;
  /** Every job through this sequence is in its stream. */
  routedThrough: number;
  /** Streams that refuse writes, each with its reason. */
  held: Record<string, string>;
}

export interface StreamStatus extends Partial<StreamFigures> {
  name: string;
  /** It is no longer in routes.yaml, and stays until it is empty. */
  dropped: boolean;
  /** The first routes that feed it, and how many do. */
  routes: string[];
  routeCount: number;
  requires: Record<string, number>;
  thresholds: { depth: number; oldestSeconds: number };
  /** Waiting and retrying jobs over the last minutes, oldest first. */
  depths?: (number | null)[];
  routedLastMinute?: number;
  /** The rate over the last minute, or over as much of it as jobs have been coming. */
  routedAMinute?: number;
}
