/** A worker's second thread. It has its own connection, so leases are kept while a handler blocks the first. */
import { parentPort, workerData } from 'node:worker_threads';
import { connectBroker } from '../farm/broker.ts';
import { announce, type WorkerPresence } from '../farm/presence.ts';
import { Claims } from '../records/claims.ts';
import { EventLog } from '../records/event-log.ts';
import { sleep } from '../system/async.ts';
import type { FromKeeper, Health, Hold, KeeperData, ToKeeper } from './keeper-protocol.ts';
import { Lease, type LeaseParts } from './lease.ts';
import { failedAttempt, STOP_GRACE_MS, timeoutDetail } from './outcome.ts';
import { type Held, SlotTable } from './slot-table.ts';

const TICK_MS = 150;
const ADOPT_AFTER_MS = 50;
/** How soon a cancellation or a lost lease is noticed. */
const CHECK_EVERY_MS = 1000;

interface Kept {
  lease: Lease;
  /** The last of its calls to the broker: they must not overlap. */
  turn: Promise<unknown>;
  checkAt: number;
  beatAt: number;
  phase: 'acquiring' | 'running' | 'settling' | 'given-up';
  runningSince: number;
}

const data = workerData as KeeperData;
let { settings } = data;
let hurried = false;
let health: Health = {};
/** A worker that is stopping, or falls short of its stream's `requires`, offers no slot. */
let takesJobs = true;
const table = new SlotTable(data.slots);
const kept = new Map<number, Kept>();
const stopped = new AbortController();
const broker = await connectBroker(data.options, { pool: data.stream });
broker.clockOffsetMs = data.clockOffsetMs;
const events = new EventLog(broker, broker.names.poolRecord(data.stream));
const parts: LeaseParts = {
  broker,
  events,
  claims: new Claims(broker, true),
  workerId: data.workerId,
  host: data.host,
  settings: () => settings,
};
const post = (message: FromKeeper): void => parentPort?.postMessage(message);

function presence(): WorkerPresence {
  const running = [...kept.values()].filter(({ phase }) => phase !== 'acquiring').map(({ lease }) => lease.held);
  const jobs = running.map(({ job, startedAt }) => ({ id: job.id, seq: job.seq, startedAt }));
  return {
    id: parts.workerId,
    host: data.host,
    stream: data.stream,
    slots: takesJobs && !health.sick && !health.drained ? table.size : 0,
    jobs,
    capacity: table.size,
    takesOffers: true,
    ...health,
  };
}

function keep(slot: number, held: Held, phase: Kept['phase']): Kept {
  const entry = {
    lease: new Lease(parts, held),
    turn: Promise.resolve(),
    checkAt: 0,
    beatAt: 0,
    phase,
    runningSince: performance.now(),
  };
  kept.set(slot, entry);
  table.rouse();
  return entry;
}

function adopt(startedBefore: number): void {
  for (let slot = 0; slot < table.size; slot++) {
    const held = table.adopt(slot, startedBefore);
    if (held) keep(slot, held, 'running');
  }
}

/** An outage may last any time, and the job's fate is still to be recorded after it. */
async function persistently(entry: Kept | undefined, call: () => Promise<boolean>): Promise<boolean> {
  await entry?.turn;
  for (;;) {
    // Any error means that the broker did not answer, and the call is made again.
    const result = broker.connected ? await call().catch(() => undefined) : undefined;
    if (result !== undefined || hurried) return result ?? false;
    await sleep(TICK_MS);
  }
}

function check(slot: number, entry: Kept): void {
  entry.checkAt = Infinity;
  entry.turn = entry.lease
    .hold(table.progressOf(slot))
    // Only the claim can prove that the job is someone else's, so silence changes nothing.
    .catch(() => true)
    .then((isHeld) => {
      entry.checkAt = performance.now() + Math.min(CHECK_EVERY_MS, settings.leaseMs / 2);
      if (isHeld || kept.get(slot) !== entry || entry.phase !== 'running') return;
      entry.beatAt = Infinity;
      giveUp(slot, entry);
    });
}

function giveUp(slot: number, entry: Kept): void {
  entry.phase = 'given-up';
  post({ kind: 'lost', slot, reply: entry.lease.held.reply });
}

/** The worker's own timer cannot fire while a handler blocks its thread. */
function timeOut(slot: number, entry: Kept): void {
  const { lease } = entry;
  const outcome = failedAttempt({ detail: timeoutDetail(settings), host: data.host }, lease.attempt, settings);
  giveUp(slot, entry);
  void persistently(entry, () => lease.settle(outcome));
}

function tick(): void {
  adopt(broker.now() - ADOPT_AFTER_MS);
  if (!broker.connected) return;
  const now = performance.now();
  for (const [slot, entry] of kept) {
    if (now >= entry.beatAt) {
      entry.beatAt = now + settings.leaseMs / 4 - TICK_MS;
      entry.lease.heartbeat();
    }
    if (entry.phase !== 'running') continue;
    if (now - entry.runningSince > settings.timeoutMs + STOP_GRACE_MS + CHECK_EVERY_MS) timeOut(slot, entry);
    else if (now >= entry.checkAt) check(slot, entry);
  }
}

async function acquire({ slot, held, otherHosts = [] }: Extract<ToKeeper, { kind: 'acquire' }>): Promise<Hold> {
  const entry = kept.get(slot) ?? keep(slot, held, 'acquiring');
  const { lease } = entry;
  lease.otherHosts = otherHosts;
  if (entry.phase !== 'given-up' && (await persistently(entry, () => lease.hold()))) {
    [entry.phase, entry.runningSince] = ['running', performance.now()];
    return { attempt: lease.attempt, failedOn: lease.failedOn };
  }
  kept.delete(slot);
  return lease.isOffered ? { attempt: 0, failedOn: lease.failedOn, isOffered: true } : undefined;
}

async function putBack(held: Held): Promise<undefined> {
  const lease = new Lease(parts, held);
  await persistently(undefined, () => lease.putBack());
  return undefined;
}

async function settle({ slot, held, outcome }: Extract<ToKeeper, { kind: 'settle' }>): Promise<Hold> {
  const entry = kept.get(slot) ?? keep(slot, held, 'settling');
  const isOurs = entry.phase !== 'given-up';
  entry.phase = 'settling';
  const settled = isOurs && outcome !== undefined && (await persistently(entry, () => entry.lease.settle(outcome)));
  kept.delete(slot);
  return settled ? { attempt: entry.lease.attempt, failedOn: [] } : undefined;
}

async function handle(message: ToKeeper): Promise<void> {
  if (message.kind === 'settings') ({ settings, takesJobs, clockOffsetMs: broker.clockOffsetMs } = message);
  else if (message.kind === 'health') {
    const wasDrained = health.drained;
    ({ health } = message);
    if (health.drained !== wasDrained) announceNow();
  } else if (message.kind === 'put-back')
    post({ kind: 'answer', slot: message.slot, hold: await putBack(message.held) });
  else if (message.kind === 'hurry') hurried = true;
  else if (message.kind === 'acquire') post({ kind: 'answer', slot: message.slot, hold: await acquire(message) });
  else if (message.kind === 'settle') post({ kind: 'answer', slot: message.slot, hold: await settle(message) });
  else {
    stopped.abort();
    table.rouse();
    if (broker.connected) await events.tryFlush();
    await broker.close();
    parentPort?.close();
  }
}

async function keepTicking(): Promise<void> {
  while (!stopped.signal.aborted) {
    if (kept.size === 0) await table.untilRoused();
    await sleep(TICK_MS, stopped.signal);
    tick();
  }
}

/** What a full or absent store did not take is offered again. */
async function keepRecording(): Promise<void> {
  for (; !stopped.signal.aborted; await sleep(1000, stopped.signal))
    if (events.pendingBytes > 0 && broker.connected) await events.tryFlush();
}

void keepTicking();
void keepRecording();
parentPort?.on('message', (message: ToKeeper) => void handle(message));
broker.on('refused', ({ message }) => post({ kind: 'refused', message }));
broker.on('up', () => {
  for (const entry of kept.values()) if (entry.beatAt !== Infinity) entry.beatAt = 0;
  tick();
});
broker.listen(broker.names.holder(data.stream, parts.workerId), stopped.signal, ({ seq, delivery }) => {
  const entry = [...kept.values()].find(
    ({ lease, phase }) =>
      lease.held.job.seq === seq && phase !== 'given-up' && (phase !== 'acquiring' || lease.attempt > 0),
  );
  entry?.lease.noteDelivery(Number(delivery) || 0);
  return entry !== undefined;
});
const announceNow = announce(broker, 'workers', broker.names.workers(data.stream), stopped.signal, presence);
await broker.nc.flush();
post({ kind: 'ready' });
