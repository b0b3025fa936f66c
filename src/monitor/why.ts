import type { Broker } from '../broker/connect.ts';
import { locate, type Sighting } from '../broker/locate.ts';
import { PastRouting } from '../broker/past-routing.ts';
import { isQuiet, pinnedConsumers } from '../broker/pool.ts';
import { readProgress } from '../broker/progress.ts';
import { Revisions } from '../broker/revisions.ts';
import { presentWorkers, type WorkerPresence } from '../broker/roster.ts';
import { OpenRuns, refOf, Runs } from '../broker/runs.ts';
import { countAfter, getMessage } from '../broker/stored.ts';
import { HEADER, headerValue } from '../job/headers.ts';
import { acceptedMillisOf, journalSeqOf, stampOf, type StoredMessage } from '../job/message.ts';
import { PRIORITIES, priorityOfSubject } from '../job/priority.ts';
import { isReason } from '../job/reasons.ts';
import { count, duration } from '../job/text.ts';
import { endOf } from './ends.ts';
import { isRunning, streamFigures } from './stream-figures.ts';

export interface Whereabouts {
  id: string;
  state: 'not-routed' | 'waiting' | 'running' | 'retrying' | 'done' | 'cancelled' | 'dead' | 'unknown';
  acceptedAt?: string;
  stream?: string;
  priority?: string;
  route?: string;
  /** The revision of the rules that routed it. Absent after a reroute. */
  revision?: number;
  attempt?: number;
  host?: string;
  /** Jobs that will start, or be routed, before it. */
  ahead?: number;
  waitingFor?: string;
  reason?: string;
  detail?: string;
  history?: string[];
}

type Facts = Omit<Whereabouts, 'id'>;

const OTHERS_SHOWN = 20;

async function waitingFor(broker: Broker, stream: string, runs: OpenRuns, workers: WorkerPresence[]): Promise<string> {
  await runs.refresh();
  const pool = await streamFigures(broker, stream, runs.all(), workers);
  if (pool.paused) return `${stream} to be resumed: it is paused`;
  if (pool.workers === 0) return `a worker: ${stream} has none`;
  return `a free slot: ${stream} has ${count(pool.workers, 'worker')} with ${count(pool.slots, 'slot')}`;
}

async function inTierStream(
  broker: Broker,
  source: string,
  message: StoredMessage,
  openRuns: OpenRuns,
  everyWorker: Promise<WorkerPresence[]>,
): Promise<Facts> {
  const stream = broker.names.streamOf(source);
  const job = refOf(stream, message);
  const workers = (await everyWorker).filter((worker) => worker.stream === stream);
  const [consumers, { value: run }] = await Promise.all([pinnedConsumers(broker, stream), new Runs(broker).get(job)]);
  const rank = PRIORITIES.indexOf(job.priority);
  const own = consumers[rank];
  const known = {
    stream,
    priority: job.priority,
    route: headerValue(message.header, HEADER.route),
    attempt: run?.attempt,
    history: run?.history,
  };

  if (run && isRunning(run, workers)) return { ...known, state: 'running', host: run.host };
  if (run?.state === 'failed')
    return {
      ...known,
      state: 'dead',
      reason: run.report?.reason,
      detail: run.report?.detail,
      waitingFor: 'the router to move it',
    };
  if (!own || job.seq > own.delivered.stream_seq) {
    const queued = consumers.slice(0, rank + 1).reduce((sum, consumer) => sum + consumer.num_pending, 0);
    const ahead = Math.max(0, queued - 1 - (await countAfter(broker, source, message.subject, job.seq)));
    return { ...known, state: 'waiting', ahead, waitingFor: await waitingFor(broker, stream, openRuns, workers) };
  }
  if (!run && !isQuiet(own, broker.uptimeMs))
    return { ...known, state: 'running', detail: 'It has just started, or a plain NATS client has it.' };
  const dueInSeconds = ((run?.retryAt ?? 0) - Date.now()) / 1000;
  const lease = run?.state === 'running' ? `its lease to run out, since ${run.host} no longer answers, and then ` : '';
  const next =
    dueInSeconds > 0
      ? `its retry, due in ${duration(dueInSeconds)}`
      : lease + (await waitingFor(broker, stream, openRuns, workers));
  return { ...known, state: 'retrying', waitingFor: next };
}

async function notRouted(broker: Broker, revisions: Revisions, { stream, ticket }: Sighting): Promise<Facts> {
  const progress = await readProgress(revisions.bucket);
  const hasRouter = (await broker.ask(broker.names.ask('uptime'), {}, 1000)) !== undefined;
  const heldAt = progress?.behind[stream];
  const isHeld = heldAt !== undefined && journalSeqOf(ticket) <= (progress?.through ?? 0);
  if (hasRouter && isHeld)
    return { state: 'not-routed', waitingFor: `${broker.names.streamOf(stream)} to take jobs again` };
  const ahead = Math.max(0, journalSeqOf(ticket) - (progress?.through ?? 0) - 1);
  return { state: 'not-routed', ahead, waitingFor: hasRouter ? 'the router to reach it' : 'a router: none is running' };
}

function ended(broker: Broker, sighting: Sighting, { outcome, detail }: { outcome: string; detail?: string }): Facts {
  if (outcome === 'done' || outcome === 'cancelled') return { state: outcome };
  if (sighting.where !== 'stored') return { state: isReason(outcome) ? 'dead' : 'unknown', detail };
  const header = (name: string): string | undefined => headerValue(sighting.message.header, name);
  const from = header(HEADER.from);
  return {
    state: 'dead',
    reason: outcome,
    detail,
    host: header(HEADER.host),
    route: header(HEADER.route),
    stream: from === broker.names.incoming ? undefined : from,
  };
}

/** Where the newest job with this id is, and briefly the earlier ones. */
export async function why(broker: Broker, id: string): Promise<Whereabouts & { others: Whereabouts[] }> {
  const revisions = new Revisions(broker);
  const [workers, openRuns] = [presentWorkers(broker), new OpenRuns(broker)];
  const sightings = await locate(broker, revisions, new Set([id]));
  const routing = await PastRouting.read(broker, revisions);
  const describe = async (sighting: Sighting): Promise<Whereabouts> => {
    const { ticket, stream } = sighting;
    const accepted = journalSeqOf(ticket)
      ? await getMessage(broker, broker.names.incoming, { seq: journalSeqOf(ticket) })
      : undefined;
    const routed = accepted && stampOf(accepted) === ticket ? await routing.of(accepted) : undefined;
    const end = endOf(broker, sighting);
    const facts = end
      ? ended(broker, sighting, end)
      : await (sighting.where === 'stored'
          ? inTierStream(broker, stream, sighting.message, openRuns, workers)
          : notRouted(broker, revisions, sighting));
    const wasRerouted =
      routed !== undefined &&
      facts.route !== undefined &&
      (facts.route !== routed.route || (facts.stream ?? routed.destination) !== routed.destination);
    const moved = wasRerouted && {
      history: [`It first went to ${routed.destination} by revision ${routed.revision}, and was rerouted.`],
      revision: undefined,
    };
    return {
      id,
      acceptedAt: new Date(acceptedMillisOf(ticket)).toISOString(),
      stream: stream === broker.names.deadLetters ? undefined : broker.names.streamOf(stream),
      priority: routed && !routed.reason ? priorityOfSubject(routed.subject) : undefined,
      route: routed?.route,
      revision: routed?.revision,
      ...facts,
      ...moved,
    };
  };
  const [newest, ...others] = await Promise.all(
    sightings
      .toReversed()
      .slice(0, OTHERS_SHOWN + 1)
      .map(describe),
  );
  return {
    ...(newest ?? { id, state: 'unknown', detail: 'No job with this id is waiting, dead or in the history.' }),
    others,
  };
}
