import type { Broker } from '../broker/connect.ts';
import { brokerNow, CLAIM_MS, isPausedByOperator, type Pinned, pinnedConsumers } from '../broker/pool.ts';
import { Revisions } from '../broker/revisions.ts';
import { sleep } from '../system/async.ts';
import { readPlan } from './move-plan.ts';

const UNTIL_RESUMED = new Date('2200-01-01T00:00:00Z');

/** On a cluster, the answer to a pause comes before the consumer's leader has applied it. */
async function untilPaused(broker: Broker, stream: string, hasTaken: (consumer: Pinned) => boolean): Promise<Pinned[]> {
  for (let tries = 0; tries < 100; tries++) {
    const consumers = await pinnedConsumers(broker, stream);
    if (consumers.every(hasTaken)) return consumers;
    await sleep(20);
  }
  throw new Error(`The consumers of ${stream} did not pause.`);
}

async function resumeWhere(broker: Broker, stream: string, wanted: (consumer: Pinned) => boolean): Promise<void> {
  for (const consumer of await pinnedConsumers(broker, stream)) {
    if (consumer.paused && wanted(consumer)) await broker.jsm.consumers.resume(consumer.stream_name, consumer.name);
  }
  broker.ring(broker.names.tierStream(stream));
}

/** Workers get no more jobs, and finish those they have. The stream still accepts jobs. */
export async function pauseStream(broker: Broker, stream: string): Promise<void> {
  for (const { stream_name: name, priority } of (await pinnedConsumers(broker, stream)).toReversed()) {
    await broker.jsm.consumers.pause(name, priority, UNTIL_RESUMED);
  }
  await untilPaused(broker, stream, isPausedByOperator);
}

/** Waits for a move that is under way, since the pause is what keeps workers off its jobs. */
export async function resumeStream(broker: Broker, stream: string): Promise<boolean> {
  const { bucket } = new Revisions(broker);
  for (let tries = 0; await readPlan(bucket, stream); tries++) {
    if (tries === 100) return false;
    await sleep(100);
  }
  await resumeWhere(broker, stream, () => true);
  return true;
}

/** Keeps every worker off a stream's waiting jobs for a while. The result says exactly which have been handed out. */
export async function claimStream(broker: Broker, stream: string): Promise<Pinned[]> {
  for (const consumer of (await pinnedConsumers(broker, stream)).toReversed()) {
    if (consumer.paused && consumer.pause_remaining / 1e6 > CLAIM_MS / 2) continue;
    await broker.jsm.consumers.pause(consumer.stream_name, consumer.name, new Date(brokerNow(consumer) + CLAIM_MS));
  }
  return untilPaused(broker, stream, ({ paused }) => paused === true);
}

/** Leaves an operator's pause in place. */
export async function releaseStream(broker: Broker, stream: string): Promise<void> {
  await resumeWhere(broker, stream, (consumer) => !isPausedByOperator(consumer));
}
