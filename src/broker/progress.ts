import type { Bucket } from './bucket.ts';

/**
 * How far the incoming stream is routed: the router's cumulative ack. It covers only confirmed forwards, and lives
 * outside any consumer, so deleting one routes nothing twice.
 */
export interface Progress {
  /** When that incarnation of the incoming stream was created. */
  journal: string;
  /** Every job up to here is in its stream, except for the streams in `behind`. */
  through: number;
  /** The stored time of the job at `through`, which shows whether the stream still has the same history. */
  time: string;
  /** For a stream with unconfirmed or held-back jobs, the sequence through which it has them all. */
  behind: Record<string, number>;
}

export const PROGRESS_KEY = 'progress';

export async function readProgress(state: Bucket): Promise<Progress | undefined> {
  return (await state.get<Progress>(PROGRESS_KEY, 'through')).value;
}

/** Every job up to here is in its stream, without exception. */
export function floorOf(progress: Progress | undefined): number {
  return progress ? Math.min(progress.through, ...Object.values(progress.behind)) : 0;
}
