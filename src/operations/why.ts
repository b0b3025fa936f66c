import type { Broker } from '../farm/broker.ts';
import { readCheckpoint } from '../farm/checkpoint.ts';
import { type PoolConsumer, poolConsumers, type PoolState } from '../farm/pool.ts';
import { presentWorkers } from '../farm/presence.ts';
import type { Place } from '../job/lifecycle.ts';
import { incomingSeqOf } from '../job/message.ts';
import { PRIORITIES } from '../job/priority.ts';
import { isOpen, isQueued, type JobRecord, outlineOf } from '../job/record.ts';
import { countFrom, getMessage, leaderInfo } from '../nats/stored.ts';
import { stateSeen, streamFigures, talliesFromClaims } from '../records/figures.ts';
import { waitForEnds } from '../submit/wait.ts';
import { count, duration } from '../text/text.ts';
import { askLead, findRecords, noRouter } from './ask-lead.ts';
import { type JobView, viewOf } from './view.ts';

export interface Whereabouts extends JobView {
  /** Jobs that will start, or be routed, before it. */
  ahead?: number;
  waitingFor?: string;
}

type Wait = Partial<Whereabouts>;

const OTHERS_SHOWN = 20;

async function waitingForPool(broker: Broker, stream: string): Promise<string> {
  const pool =
    (await broker.ask<PoolState>(broker.names.ask('pool'), { stream }, 3000)) ??
    (await streamFigures(broker, stream, await talliesFromClaims(broker), await presentWorkers(broker)));
  if (pool.paused) return `${stream} to be resumed: it is paused`;
  if (pool.workers === 0) return `a worker: ${stream} has none`;
  return `a free slot: ${stream} has ${count(pool.workers, 'worker')} with ${count(pool.slots, 'slot')}`;
}

/** The lead adds how many of its shelf come first. */
type Queued = JobRecord & Place & { turnsAhead?: number };

async function aheadInTurn(
  broker: Broker,
  { stream, priority = 'normal', turnsAhead }: Queued,
  consumers: PoolConsumer[],
): Promise<number | undefined> {
  const { state } = await leaderInfo(broker, broker.names.tierStream(stream), broker.names.jobs(stream, '*'));
  const rank = PRIORITIES.indexOf(priority);
  const parked = (consumer: PoolConsumer): number =>
    consumer.priority === priority
      ? 0
      : (state.subjects?.[broker.names.jobs(stream, `turn-${consumer.priority}`)] ?? 0);
  return turnsAhead === undefined
    ? undefined
    : consumers.slice(0, rank + 1).reduce((sum, consumer) => sum + consumer.num_pending + parked(consumer), turnsAhead);
}

async function inTierStream(broker: Broker, record: Queued): Promise<Wait> {
  const { stream, seq, priority = 'normal', retryAt = 0 } = record;
  if (record.state === 'running') return {};
  if (record.state === 'held') return { waitingFor: '"render-router release"' };
  if (record.state === 'dead') return { waitingFor: 'the router to move it' };
  const consumers = await poolConsumers(broker, stream);
  const rank = PRIORITIES.indexOf(priority);
  const own = consumers[rank];
  if (!own) return {};
  const state = stateSeen(broker, record, own);
  const isThere = state === record.state || (await getMessage(broker, own.stream_name, { seq }));
  if (!isThere) return { waitingFor: 'word of its end: it has just left its stream' };
  if (state === 'running') return { state, detail: 'It has just started, or a plain NATS client has it.' };
  const dueInSeconds = (retryAt - broker.now()) / 1000;
  if (dueInSeconds > 0) return { waitingFor: `its retry, due in ${duration(dueInSeconds)}` };
  const waitingFor = await waitingForPool(broker, stream);
  if (state === 'retrying') return { state, waitingFor };
  if (record.parked)
    return {
      waitingFor: record.turnsAhead === undefined ? 'a router to give it its turn' : `its turn, and ${waitingFor}`,
      ahead: await aheadInTurn(broker, record, consumers),
    };
  const queued = consumers.slice(0, rank + 1).reduce((sum, consumer) => sum + consumer.num_pending, 0);
  return {
    waitingFor,
    ahead: Math.max(0, queued - (await countFrom(broker, own.stream_name, broker.names.jobs(stream, priority), seq))),
  };
}

async function notRouted(broker: Broker, { stream, ticket, seq }: JobRecord): Promise<Wait> {
  const [checkpoint, hasRouter] = await Promise.all([readCheckpoint(broker), broker.hasRouter()]);
  const { through = 0, behind = {} } = checkpoint ?? {};
  const ahead = Math.max(0, incomingSeqOf(ticket) - through - 1);
  if (!hasRouter) return { ahead, waitingFor: 'a router: none is running' };
  if (seq === 0) return { waitingFor: `the router to restore it: ${stream} has lost it` };
  const destination = stream === undefined ? broker.names.deadLetters : broker.names.tierStream(stream);
  const isHeldBack = behind[destination] !== undefined && incomingSeqOf(ticket) <= through;
  return isHeldBack
    ? { waitingFor: `${stream ?? destination} to take jobs again` }
    : { ahead, waitingFor: 'the router to reach it' };
}

/** A submitter may see neither a job's output nor its stream. */
async function recordsOf(broker: Broker, id: string): Promise<JobRecord[]> {
  if (broker.role !== 'submitter') return (await findRecords(broker, [id], OTHERS_SHOWN + 1))[0] ?? [];
  const record = await askLead<JobRecord | null>(broker, 'follow', { id });
  if (record === undefined) throw noRouter();
  return record ? [record] : [];
}

async function waitOf(broker: Broker, record: JobRecord): Promise<Wait> {
  if (broker.role === 'submitter') return {};
  if (isQueued(record)) return inTierStream(broker, record);
  return record.state === 'not-routed' ? notRouted(broker, record) : {};
}

export type Story = Whereabouts & { others: JobView[] };

/** The record of the newest job with this id and what it waits for, and briefly the earlier ones. */
export async function why(broker: Broker, id: string): Promise<Story> {
  const [record, ...others] = await recordsOf(broker, id);
  if (!record)
    return { id, state: 'unknown', detail: 'No job with this id is waiting, dead or in the history.', others: [] };
  return {
    ...viewOf(record),
    ...(await waitOf(broker, record)),
    others: others.map((other) => viewOf(outlineOf(other))),
  };
}

/** The same, once the job has ended or `signal` has come. */
export async function whyOnceEnded(broker: Broker, id: string, signal: AbortSignal): Promise<Story> {
  const story = await why(broker, id);
  if (!story.ticket || !isOpen(story.state)) return story;
  await waitForEnds(broker, [{ id: story.id, seq: incomingSeqOf(story.ticket) }], { signal }).catch(
    (error: unknown) => {
      if (!signal.aborted) throw error;
    },
  );
  return why(broker, id);
}
