import type { StreamInfo } from '@nats-io/jetstream';
import pMap from 'p-map';
import type { Broker } from '../broker/connect.ts';
import { brokerNow } from '../broker/pool.ts';
import { floorOf, type Progress } from '../broker/progress.ts';
import type { ActiveFarm } from '../broker/revisions.ts';
import type { RouterPresence, WorkerPresence } from '../broker/roster.ts';
import type { OpenRuns } from '../broker/runs.ts';
import { getMessage } from '../broker/stored.ts';
import { millisOf } from '../job/message.ts';
import { REASONS } from '../job/reasons.ts';
import type { FarmStatus, IncomingStatus, StreamStatus } from './status.ts';
import { fullestStorage } from './storage.ts';
import { streamFigures } from './stream-figures.ts';

const ROUTES_SHOWN = 8;

export interface SampleSources {
  broker: Broker;
  farm: ActiveFarm;
  openRuns: OpenRuns;
  workers: WorkerPresence[];
  routers: RouterPresence[];
  leadId?: string;
  progress: Progress | undefined;
  refusals?: Map<string, string>;
  serverLimit?: number;
}

async function incomingStatus(
  { broker, progress: known, refusals }: SampleSources,
  info: StreamInfo,
): Promise<IncomingStatus> {
  const progress = known?.journal === info.created ? known : undefined;
  const routedThrough = floorOf(progress);
  const { last_seq: last, messages } = info.state;
  const query = { seq: routedThrough + 1, next_by_subj: broker.names.submit };
  const next = last > routedThrough ? await getMessage(broker, broker.names.incoming, query) : undefined;
  return {
    waiting: next ? Math.max(0, Math.min(messages, last - (progress?.through ?? 0))) : 0,
    oldestSeconds: next ? Math.max(0, brokerNow(info) - millisOf(next.time)) / 1000 : 0,
    routedThrough,
    held: Object.fromEntries([...(refusals ?? [])].map(([stream, why]) => [broker.names.streamOf(stream), why])),
  };
}

function deadLetterStatus({ broker }: SampleSources, { state }: StreamInfo): FarmStatus['deadLetters'] {
  const byReason = REASONS.map((reason) => [reason, state.subjects?.[broker.names.dead(reason)] ?? 0] as const);
  return { total: state.messages, byReason: Object.fromEntries(byReason) };
}

async function streamStatuses({ broker, farm, openRuns, workers }: SampleSources): Promise<StreamStatus[]> {
  const runs = broker.connected
    ? await openRuns.refresh().then(
        () => openRuns.all(),
        () => undefined,
      )
    : undefined;
  return pMap(
    Object.entries(farm.streams),
    async ([name, { alarms }]) => {
      const figures = runs && (await streamFigures(broker, name, runs, workers).catch(() => undefined));
      const routes = farm.rules.farm.routes.filter((route) => 'to' in route && route.to === name);
      return {
        name,
        dropped: !Object.hasOwn(farm.rules.farm.streams, name),
        routes: routes.slice(0, ROUTES_SHOWN).map((route) => route.name),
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
  const { names, jsm } = broker;
  const attempt = <Result>(read: () => Promise<Result>): Promise<Result | undefined> =>
    broker.connected ? read().catch(() => undefined) : Promise.resolve(undefined);
  const [streams, journal, dead] = await Promise.all([
    streamStatuses(sources),
    attempt(() => jsm.streams.info(names.incoming)),
    attempt(() => jsm.streams.info(names.deadLetters, { subjects_filter: names.dead('*') })),
  ]);
  const [incoming, storage] = await Promise.all([
    journal && attempt(() => incomingStatus(sources, journal)),
    journal && attempt(() => fullestStorage(broker, sources.serverLimit, [journal, dead])),
  ]);
  return {
    namespace: names.namespace,
    time: new Date().toISOString(),
    revision: farm.revision.number,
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
