/** What `status --json` and `/api/status` give. A figure that could not be read is absent. */
export interface FarmStatus {
  namespace: string;
  time: string;
  revision: number;
  alarms: Alarm[];
  routers: RouterStatus[];
  incoming?: IncomingStatus;
  streams: StreamStatus[];
  deadLetters?: { total: number; byReason: Record<string, number> };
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
  'no-workers' | 'oldest' | 'depth' | 'routing-stalled' | 'dead-letters' | 'reload-failed' | 'drift' | 'storage';

export interface RouterStatus {
  host: string;
  lead: boolean;
  /** The hash of its file's rules, and whether they are the active ones. */
  rules: string;
  inForce: boolean;
  problem?: string;
}

export interface IncomingStatus {
  /** Jobs that the router has not read yet. */
  waiting: number;
  /** The age of the oldest job that is not in its stream, held-back ones included. */
  oldestSeconds: number;
  /** Every job through this sequence is in its stream. */
  routedThrough: number;
  /** Streams that refuse writes, each with its reason. */
  held: Record<string, string>;
}

export interface Counts {
  /** Never started. */
  waiting: number;
  running: number;
  /** Started before, and due to run again. */
  retrying: number;
  /** Since the oldest waiting or retrying job was accepted. 0 when there is none. */
  oldestSeconds: number;
}

export interface StreamFigures extends Counts {
  priorities: Record<string, Counts>;
  workers: number;
  slots: number;
  hosts: string[];
  paused: boolean;
}

export interface StreamStatus extends Partial<StreamFigures> {
  name: string;
  /** It is no longer in routes.yaml, and stays until it is empty. */
  dropped: boolean;
  routes: string[];
  thresholds: { depth: number; oldestSeconds: number };
  /** Waiting and retrying jobs over the last minutes, oldest first. */
  depths?: (number | null)[];
  routedLastMinute?: number;
}
