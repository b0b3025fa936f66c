import { NotFoundError, UnreachableError } from '../job/errors.ts';
import { PRIORITIES, type Priority } from '../job/priority.ts';
import type { ConsumerInfo } from '../nats/client.ts';
import type { StreamSettings } from '../rules/farm.ts';
import { didYouMean } from '../text/suggest.ts';
import { listOf, quote } from '../text/text.ts';
import type { Broker } from './broker.ts';
import type { ActiveFarm } from './revisions.ts';

/** A stream's consumer for one priority. */
export type PoolConsumer = ConsumerInfo & { priority: Priority };

export function poolConsumers(broker: Broker, stream: string): Promise<PoolConsumer[]> {
  const name = broker.names.tierStream(stream);
  return Promise.all(
    PRIORITIES.map(async (priority) => {
      const info = await broker.timed(broker.jsm.consumers.info(name, priority));
      // As for a stream, any replica answers while there is no leader.
      if (info.cluster?.name && !info.cluster.leader) throw new UnreachableError(`${name} has no leader just now.`);
      return { ...info, priority };
    }),
  );
}

/** The broker's clock when it answered, so that ages do not depend on this machine's. */
export function brokerNow({ ts }: { ts?: string }): number {
  return ts === undefined ? Date.now() : Date.parse(ts);
}

/** No delivery and no heartbeat for a whole lease: none of the jobs that it handed out is running. */
export function isQuiet(info: ConsumerInfo, upMs: number): boolean {
  const leaseMs = (info.config.ack_wait ?? 0) / 1e6;
  const lastActive: unknown = info.delivered.last_active;
  const idleMs = typeof lastActive === 'string' ? brokerNow(info) - Date.parse(lastActive) : upMs;
  return idleMs > leaseMs;
}

export function settingsOf({ streams }: Pick<ActiveFarm, 'streams'>, stream: string): StreamSettings {
  const settings = Object.hasOwn(streams, stream) ? streams[stream] : undefined;
  if (settings) return settings;
  const known = Object.keys(streams);
  throw new NotFoundError(
    `The farm has no stream ${quote(stream)}.${didYouMean(stream, known)} Its streams: ${listOf(known)}.`,
  );
}

/** What a submitter is told of the stream that its job goes to. */
export interface PoolState {
  workers: number;
  slots: number;
  waiting: number;
  paused: boolean;
  /** Whether a job that was sent again after its end is open anywhere in the farm. */
  hasRepeats?: boolean;
  /** Whether the broker syncs for each message. */
  syncsEach?: boolean;
}
