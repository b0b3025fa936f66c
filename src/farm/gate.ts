import { PRIORITIES } from '../job/priority.ts';
import { isStorageFull } from '../nats/errors.ts';
import { sleep } from '../system/async.ts';
import type { Broker } from './broker.ts';
import { type PoolConsumer, poolConsumers } from './pool.ts';

/**
 * Why a stream hands out no jobs. The broker has one pause for each consumer, and two parties need it, so each says
 * here what it wants. The consumers are paused while either does.
 *
 * - `paused`: an operator's wish, which only `pause` and `resume` change.
 * - `lock: shut`: waiting jobs are being moved or cancelled. It has no time limit, since a half-moved job lies in two
 *   streams, and lasts until a router has finished the move.
 * - `lock: opening`: someone is resuming the consumers. Nobody changes the gate meanwhile, or a pause could be undone.
 */
export interface Gate {
  paused: boolean;
  lock?: 'shut' | 'opening';
}

const UNTIL_RESUMED = new Date('2200-01-01T00:00:00Z');
/** A date of its own, so that a pause which outlives its lock cannot pass for an operator's. */
const UNTIL_UNLOCKED = new Date('2199-01-01T00:00:00Z');

export const isLockPause = ({ paused, config }: PoolConsumer): boolean =>
  paused === true && Date.parse(config.pause_until ?? '') === UNTIL_UNLOCKED.getTime();
/** After this long, whoever was opening the gate has died. */
const OPENS_WITHIN_MS = 5000;

export const gateKey = (stream: string): string => `gate.${stream}`;

export async function readGate(broker: Broker, stream: string): Promise<Gate> {
  return (await broker.state.get<Gate>(gateKey(stream), 'paused')).value ?? { paused: false };
}

/** Until when a stream's consumers are to be paused, if at all. */
export function pauseOf({ paused, lock }: Gate): Date | undefined {
  return paused ? UNTIL_RESUMED : lock === 'shut' ? UNTIL_UNLOCKED : undefined;
}

/** With no lock, the consumers have the last word, so that a pause by another tool counts too. */
function wishOf(gate: Gate | undefined, consumers: PoolConsumer[]): boolean {
  return gate?.lock ? gate.paused : consumers.some((consumer) => consumer.paused && !isLockPause(consumer));
}

export async function isPaused(broker: Broker, stream: string, consumers: PoolConsumer[]): Promise<boolean> {
  return consumers.some(({ paused }) => paused) && wishOf(await readGate(broker, stream), consumers);
}

/** On a full store the change is only returned: stopping and cancelling jobs is how a store is freed. */
async function change(
  broker: Broker,
  stream: string,
  to: (gate: Gate) => Gate | Promise<Gate>,
  isOpener = false,
): Promise<Gate> {
  for (const until = performance.now() + OPENS_WITHIN_MS; ;) {
    const { value, revision } = await broker.state.get<Gate>(gateKey(stream), 'paused');
    if (value?.lock === 'opening' && !isOpener && performance.now() < until) {
      await sleep(5);
      continue;
    }
    const next = await to(value ?? { paused: false });
    try {
      if (await broker.state.put(gateKey(stream), next, { expect: revision })) return next;
    } catch (error) {
      if (isStorageFull(error)) return next;
      throw error;
    }
  }
}

/** Returns the consumers once they have stopped: on a cluster, the answer to a pause comes before that. */
async function pauseConsumers(broker: Broker, stream: string, until: Date | undefined): Promise<PoolConsumer[]> {
  for (const priority of PRIORITIES.toReversed())
    await broker.jsm.consumers.pause(broker.names.tierStream(stream), priority, until);
  for (let tries = 0; tries < 100; tries++) {
    const consumers = await poolConsumers(broker, stream);
    if (consumers.every(({ paused }) => paused)) return consumers;
    await sleep(20);
  }
  throw new Error(`The consumers of ${stream} did not pause.`);
}

/** For whoever has set `lock: opening`. */
async function finishOpening(broker: Broker, stream: string, { paused }: Gate): Promise<void> {
  const name = broker.names.tierStream(stream);
  if (paused) await pauseConsumers(broker, stream, UNTIL_RESUMED);
  else {
    for (const priority of PRIORITIES) await broker.jsm.consumers.resume(name, priority);
    // A cluster applies it a moment later, and the bell must not come before that.
    for (
      let tries = 0;
      tries < 100 && (await poolConsumers(broker, stream)).some((consumer) => consumer.paused);
      tries++
    )
      await sleep(20);
    broker.ring(name);
  }
  await change(broker, stream, (gate) => (gate.lock === 'opening' ? { paused: gate.paused } : gate), true);
}

/** Workers get no more jobs, and finish those they have. The stream still accepts jobs. */
export async function pauseStream(broker: Broker, stream: string): Promise<void> {
  await change(broker, stream, ({ lock }) => ({ paused: true, lock: lock === 'shut' ? lock : undefined }));
  await pauseConsumers(broker, stream, UNTIL_RESUMED);
}

/** False when the gate is locked, and opens only once it is unlocked. */
export async function resumeStream(broker: Broker, stream: string): Promise<boolean> {
  const gate = await change(broker, stream, ({ lock }) => ({
    paused: false,
    lock: lock === 'shut' ? lock : 'opening',
  }));
  if (gate.lock === 'opening') await finishOpening(broker, stream, gate);
  return gate.lock === 'opening';
}

/** Keeps every worker off a stream's waiting jobs. The consumers then say exactly which have been handed out. */
export async function lockGate(broker: Broker, stream: string): Promise<{ gate: Gate; consumers: PoolConsumer[] }> {
  const gate = await change(broker, stream, async (now) => ({
    paused: now.paused || wishOf(now, await poolConsumers(broker, stream)),
    lock: 'shut',
  }));
  return { gate, consumers: await pauseConsumers(broker, stream, pauseOf(gate)) };
}

/** Leaves an operator's pause in place. `locked` is what `lockGate` gave, in case the store could not keep it. */
export async function unlockGate(broker: Broker, stream: string, locked?: Gate): Promise<void> {
  const wish = (gate: Gate): boolean => gate.paused || (!gate.lock && locked?.paused === true);
  await finishOpening(
    broker,
    stream,
    await change(broker, stream, (gate) => ({ paused: wish(gate), lock: 'opening' })),
  );
}
