import pMap from 'p-map';
import type { Broker } from '../farm/broker.ts';
import { type Checkpoint, floorOf } from '../farm/checkpoint.ts';
import { brokerNow } from '../farm/pool.ts';
import type { RouterPresence, WorkerPresence } from '../farm/presence.ts';
import type { ActiveFarm } from '../farm/revisions.ts';
import { millisOf } from '../job/message.ts';
import { REASONS } from '../job/reasons.ts';
import type { StreamInfo } from '../nats/client.ts';
import { countFrom, getMessage, leaderInfo } from '../nats/stored.ts';
import { streamFigures, type TallySource } from '../records/figures.ts';
import type { FarmStatus, IncomingStatus, StreamStatus } from './status.ts';
import { fullestStorage } from './storage.ts';

const ROUTES_SHOWN = 8;

export interface SampleSources {
  broker: Broker;
  farm: ActiveFarm;
  tallies: TallySource;
  workers: WorkerPresence[];
  routers: RouterPresence[];
  leadId?: string;
  checkpoint: Checkpoint | undefined;
  refusals?: Map<string, string>;
  serverLimit?: number;
}

/** A figure that cannot be read is left out, which users see. */
function ifReadable<Result>(broker: Broker, read: () => Promise<Result>): Promise<Result | undefined> {
  return broker.connected ? read().catch(() => undefined) : Promise.resolve(undefined);
}

async function incomingStatus(
  { broker, checkpoint: known, refusals }: SampleSources,
  info: StreamInfo,
): Promise<IncomingStatus> {
  const checkpoint = known?.journal === info.created ? known : undefined;
  const routedThrough = floorOf(checkpoint);
  const { last_seq: last, messages } = info.state;
  const query = { seq: routedThrough + 1, next_by_subj: broker.names.submit };
  const next = last > routedThrough ? await getMessage(broker, broker.names.incoming, query) : undefined;
  const through = checkpoint?.through ?? 0;
  // Cancellations leave gaps.
  const unread =
    next && info.state.num_deleted
      ? await countFrom(broker, broker.names.incoming, broker.names.submit, through + 1)
      : Math.min(messages, last - through);
  const owed = Object.values(checkpoint?.owed ?? {}).reduce((sum, jobs) => sum + jobs, 0);
  return {
    waiting: next ? Math.max(0, unread) + owed : 0,
    oldestSeconds: next ? Math.max(0, brokerNow(info) - millisOf(next.time)) / 1000 : 0,
    routedThrough,
    held: Object.fromEntries([...(refusals ?? [])].map(([stream, why]) => [broker.names.streamOf(stream), why])),
  };
}

function deadLetterStatus({ broker }: SampleSources, { state }: StreamInfo): FarmStatus['deadLetters'] {
  const byReason = REASONS.map((reason) => [reason, state.subjects?.[broker.names.dead(reason)] ?? 0] as const);
  return { total: state.messages, byReason: Object.fromEntries(byReason) };
}

async function streamStatuses({ broker, farm, tallies, workers }: SampleSources): Promise<StreamStatus[]> {
  return pMap(
    Object.entries(farm.streams),
    async ([name, { alarms, requires }]) => {
      const figures = await ifReadable(broker, () => streamFigures(broker, name, tallies, workers));
      const routes = farm.rules.farm.routes.filter((route) => 'to' in route && route.to === name);
      return {
        name,
        dropped: !Object.hasOwn(farm.rules.farm.streams, name),
        routes: routes.slice(0, ROUTES_SHOWN).map((route) => route.name),
        routeCount: routes.length,
        requires,
        thresholds: { depth: alarms.depth, oldestSeconds: alarms.oldestMs / 1000 },
        ...figures,
      };
    },
    { concurrency: 32 },
  );
}

/** The farm's figures now, without alarms. Never throws: what cannot be read is left out. */
export async function sampleFarm(sources: SampleSources): Promise<FarmStatus> {
  const { broker, farm, routers, leadId } = sources;
  const { names } = broker;
  const [streams, info, dead] = await Promise.all([
    streamStatuses(sources),
    ifReadable(broker, () => leaderInfo(broker, names.incoming)),
    ifReadable(broker, () => leaderInfo(broker, names.deadLetters, names.dead('*'))),
  ]);
  const [incoming, storage] = await Promise.all([
    info && ifReadable(broker, () => incomingStatus(sources, info)),
    info && ifReadable(broker, () => fullestStorage(broker, sources.serverLimit, [info, dead])),
  ]);
  return {
    namespace: names.namespace,
    time: new Date().toISOString(),
    revision: farm.revision.number,
    tiers: farm.rules.farm.tiers,
    alarms: [],
    routers: routers.map(({ id, host, rules, problem }) => ({
      host,
      lead: id === leadId,
      rules,
      inForce: rules === farm.revision.hash,
      problem,
    })),
    incoming,
    streams,
    deadLetters: dead && deadLetterStatus(sources, dead),
    storage,
  };
}
