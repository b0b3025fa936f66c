import type { ConsumerInfo } from '@nats-io/jetstream';
import { FarmError } from '../job/errors.ts';
import { PRIORITIES, type Priority } from '../job/priority.ts';
import { didYouMean } from '../job/suggest.ts';
import { listOf, quote } from '../job/text.ts';
import type { StreamSettings } from '../rules/farm.ts';
import type { Broker } from './connect.ts';
import type { ActiveFarm } from './revisions.ts';

/** A stream's pinned consumer for one priority. */
export type Pinned = ConsumerInfo & { priority: Priority };

/** The router's own pause, while it moves jobs, is at most this long. A longer one is an operator's. */
export const CLAIM_MS = 10 * 60_000;

export function pinnedConsumers(broker: Broker, stream: string): Promise<Pinned[]> {
  const name = broker.names.tierStream(stream);
  return Promise.all(
    PRIORITIES.map(async (priority) => ({ ...(await broker.jsm.consumers.info(name, priority)), priority })),
  );
}

/** The broker's clock when it answered, so that ages do not depend on this machine's. */
export function brokerNow({ ts }: { ts?: string }): number {
  return ts === undefined ? Date.now() : Date.parse(ts);
}

export function isPausedByOperator({ paused, pause_remaining: remaining }: ConsumerInfo): boolean {
  return paused === true && remaining / 1e6 > CLAIM_MS * 2;
}

/** No delivery and no heartbeat for a whole lease: none of the jobs that it handed out is running. */
export function isQuiet(info: ConsumerInfo, upMs: number): boolean {
  const leaseMs = (info.config.ack_wait ?? 0) / 1e6;
  const lastActive: unknown = info.delivered.last_active;
  const idleMs = typeof lastActive === 'string' ? brokerNow(info) - Date.parse(lastActive) : upMs;
  return idleMs > leaseMs;
}

export function settingsOf({ streams }: ActiveFarm, stream: string): StreamSettings {
  const settings = Object.hasOwn(streams, stream) ? streams[stream] : undefined;
  if (settings) return settings;
  const known = Object.keys(streams);
  throw new FarmError(
    `The farm has no stream ${quote(stream)}.${didYouMean(stream, known)} Its streams: ${listOf(known)}.`,
  );
}

/** What a submitter is told of the stream that its job goes to. */
export interface PoolState {
  workers: number;
  waiting: number;
  paused: boolean;
}
