import { recordIn } from '../nats/bucket.ts';
import { getMessage } from '../nats/stored.ts';
import type { Broker } from './broker.ts';

/** How far the events account for a stream that the lead writes to. */
export interface StreamTail {
  /** When that incarnation of the stream was created. */
  created: string;
  /** The events name the job at every sequence up to here. */
  seq: number;
  /** What became of a job at a later sequence is told after this event. */
  since: number;
}

/**
 * How far the incoming stream is routed: the router's cumulative ack. It covers only confirmed forwards, and lives
 * outside any consumer, so deleting one routes nothing twice.
 */
export interface Checkpoint {
  /** When that incarnation of the incoming stream was created. */
  journal: string;
  /** Its sequences start after this, where `repair` has made it go on from the last one's. */
  base?: number;
  /** Every job up to here is in its stream, except for the streams in `behind`. */
  through: number;
  /** The stored time of the job at `through`, which shows whether the stream still has the same history. */
  time: string;
  /** For a stream with unconfirmed or held-back jobs, the sequence through which it has them all. */
  behind: Record<string, number>;
  /** For those streams, how many jobs they lack. */
  owed?: Record<string, number>;
  /** Absent in layout 1. */
  tails?: Record<string, StreamTail>;
}

export const CHECKPOINT_KEY = 'progress';

/** The copy that the events stream has, for when the bucket has lost its own. */
export async function checkpointInEvents(broker: Broker): Promise<Checkpoint | undefined> {
  const message = await getMessage(broker, broker.names.events, { last_by_subj: broker.names.record('checkpoint') });
  return message && recordIn<{ checkpoint: Checkpoint }>(message, 'checkpoint')?.checkpoint;
}

export async function readCheckpoint(broker: Broker): Promise<Checkpoint | undefined> {
  return (await broker.state.get<Checkpoint>(CHECKPOINT_KEY, 'through')).value ?? checkpointInEvents(broker);
}

/** Every job up to here is in its stream, without exception. */
export function floorOf(checkpoint: Checkpoint | undefined): number {
  return checkpoint ? Math.min(checkpoint.through, ...Object.values(checkpoint.behind)) : 0;
}
