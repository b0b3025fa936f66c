import type { Broker } from '../farm/broker.ts';
import { isPaused } from '../farm/gate.ts';
import { brokerNow, isQuiet, type PoolConsumer, poolConsumers } from '../farm/pool.ts';
import type { WorkerPresence } from '../farm/presence.ts';
import { acceptedMillisOf, ticketOf } from '../job/message.ts';
import { type Parking, shelfOf } from '../job/priority.ts';
import type { JobRecord, JobState } from '../job/record.ts';
import { getMessage, leaderInfo } from '../nats/stored.ts';
import { Claims } from './claims.ts';
import type { Queue, Tally } from './job-index.ts';

const HOSTS_SHOWN = 50;

export interface Counts {
  /** Never started. */
  waiting: number;
  /** Held by an operator. */
  held: number;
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
  /** How many there are, since only the first are named. */
  hostCount: number;
  /** The hosts that are benched, each with its last failure. */
  sick: Record<string, string>;
  paused: boolean;
}

/** What the records say of some queues. */
export type TallySource = (queues: Queue[]) => Promise<Omit<Tally, 'waiting'>[]>;

/**
 * Jobs that were handed out and have no attempt on record have just started, or are a plain client's. They are running,
 * unless their consumer has been quiet for a whole lease.
 */
export function queueOf(broker: Broker, stream: string, consumer: PoolConsumer): Queue {
  const handedOut = isQuiet(consumer, broker.uptimeMs) ? 0 : consumer.delivered.stream_seq;
  return { stream, shelf: consumer.priority, handedOut };
}

/** A record's state, given that it knows nothing of a plain client's attempts. */
export function stateSeen(
  broker: Broker,
  { state, parked, seq = Infinity }: JobRecord,
  consumer: PoolConsumer,
): JobState {
  if (state !== 'waiting' || parked || seq > consumer.delivered.stream_seq) return state;
  return isQuiet(consumer, broker.uptimeMs) ? 'retrying' : 'running';
}

/** The same tallies from the claims, which is quicker than a fold when there is no index. */
export async function talliesFromClaims(broker: Broker): Promise<TallySource> {
  const tallies = new Map<string, Omit<Tally, 'waiting'>>();
  const tallyOf = ({ stream, shelf }: Omit<Queue, 'handedOut'>) =>
    tallies.getOrInsertComputed(`${stream} ${shelf}`, () => ({
      running: 0,
      retrying: 0,
      dead: 0,
      oldestMs: Infinity,
    }));
  for await (const { job, state } of new Claims(broker).all()) {
    const tally = tallyOf({ stream: job.stream, shelf: job.priority });
    if (state === 'running' || state === 'retrying' || state === 'dead') tally[state]++;
    if (state === 'retrying') tally.oldestMs = Math.min(tally.oldestMs, acceptedMillisOf(job.ticket));
  }
  return (queues) => Promise.resolve(queues.map(tallyOf));
}

/** Each stored message is in one figure, whatever the consumer makes of it. */
async function priorityCounts(
  broker: Broker,
  consumer: PoolConsumer,
  subjects: Record<string, number>,
  tally: Omit<Tally, 'waiting'>,
): Promise<Counts & { unrecorded: number }> {
  const subjectOf = (parked?: Parking): string =>
    broker.names.jobs(broker.names.streamOf(consumer.stream_name), shelfOf({ priority: consumer.priority, parked }));
  const [stored = 0, inTurn = 0, held = 0] = [subjectOf(), subjectOf('turn'), subjectOf('held')].map(
    (subject) => subjects[subject],
  );
  const open = Math.max(0, stored - tally.dead);
  const recordedRunning = Math.min(open, tally.running);
  const recordedRetrying = Math.min(open - recordedRunning, tally.retrying);
  const unstarted = open - recordedRunning - recordedRetrying;
  const handedOut = Math.min(unstarted, Math.max(0, consumer.num_ack_pending - (stored - unstarted)));
  const abandoned = isQuiet(consumer, broker.uptimeMs) ? handedOut : 0;
  const [waiting, retrying] = [unstarted - handedOut + inTurn, recordedRetrying + abandoned];

  // The records may be a moment behind, and know no job that an outsider put there.
  const from = (abandoned > 0 ? consumer.ack_floor : consumer.delivered).stream_seq + 1;
  const query = {
    seq: from,
    next_by_subj: subjectOf(),
  };
  const head = waiting + abandoned > 0 ? await getMessage(broker, consumer.stream_name, query) : undefined;
  const parkedHead =
    inTurn > 0
      ? await getMessage(broker, consumer.stream_name, { seq: 1, next_by_subj: subjectOf('turn') })
      : undefined;
  const oldestMs = Math.min(
    ...[head, parkedHead].map((job) => (job ? acceptedMillisOf(ticketOf(job)) : Infinity)),
    tally.oldestMs,
  );
  return {
    waiting,
    held,
    running: recordedRunning + handedOut - abandoned,
    retrying,
    oldestSeconds: waiting + retrying > 0 ? Math.max(0, brokerNow(consumer) - oldestMs) / 1000 : 0,
    unrecorded: handedOut - abandoned,
  };
}

/** A few requests, however deep the stream is. */
export async function streamFigures(
  broker: Broker,
  stream: string,
  talliesOf: TallySource,
  everyWorker: WorkerPresence[],
): Promise<StreamFigures> {
  const { names } = broker;
  const workers = everyWorker.filter((worker) => worker.stream === stream);
  const [consumers, { state }] = await Promise.all([
    poolConsumers(broker, stream),
    leaderInfo(broker, names.tierStream(stream), names.jobs(stream, '*')),
  ]);
  const empty = { running: 0, retrying: 0, dead: 0, oldestMs: Infinity };
  const tallies =
    state.messages > 0 ? await talliesOf(consumers.map((consumer) => queueOf(broker, stream, consumer))) : [];
  const counts = await Promise.all(
    consumers.map((consumer, index) => priorityCounts(broker, consumer, state.subjects ?? {}, tallies[index] ?? empty)),
  );
  const sum = (key: keyof (typeof counts)[number]): number => counts.reduce((total, each) => total + each[key], 0);
  // A client that does not announce itself shows only by a pull that stays open, or by a job that it holds.
  const announced = workers.length > 0;
  const pulling = Math.max(
    ...consumers.map(({ num_waiting: pulls, num_pending: jobs }) => (announced && jobs > 0 ? 0 : pulls)),
  );
  const hosts = [...new Set(workers.map(({ host }) => host))];
  const holding = announced ? 0 : sum('unrecorded');
  return {
    waiting: sum('waiting'),
    held: sum('held'),
    running: sum('running'),
    retrying: sum('retrying'),
    oldestSeconds: Math.max(...counts.map(({ oldestSeconds }) => oldestSeconds)),
    workers: workers.filter(({ slots }) => slots > 0).length + Math.max(pulling, Math.min(holding, 1)),
    slots: workers.reduce((total, { slots }) => total + slots, pulling + holding),
    hosts: hosts.toSorted().slice(0, HOSTS_SHOWN),
    hostCount: hosts.length,
    sick: Object.fromEntries(
      workers.flatMap(({ host, sick }) => (sick ? [[host, sick]] : [])).slice(0, HOSTS_SHOWN),
    ) as Record<string, string>,
    paused: await isPaused(broker, stream, consumers),
    priorities: Object.fromEntries(
      counts.map(({ unrecorded: _, ...each }, index) => [consumers[index]?.priority ?? '', each]),
    ),
  };
}
