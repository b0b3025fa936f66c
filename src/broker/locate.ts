import { hash } from 'node:crypto';
import type { StreamInfo } from '@nats-io/jetstream';
import pMap from 'p-map';
import {
  acceptedMillisOf,
  jobIdOf,
  journalSeqOf,
  millisOf,
  stampOf,
  type StoredMessage,
  ticketOf,
} from '../job/message.ts';
import { Bucket, recordIn } from './bucket.ts';
import type { Broker } from './connect.ts';
import { type Hit, searchLedger } from './ledger-search.ts';
import { PastRouting } from './past-routing.ts';
import { type Progress, readProgress } from './progress.ts';
import type { Revisions } from './revisions.ts';
import { getMessage, scan, streamInfo } from './stored.ts';
import { isByClient } from './topology.ts';

/** One accepted job. `stream` is the broker's name for where it is, is bound for, or was last. */
export type Sighting = { id: string; ticket: string; stream: string } & (
  | { where: 'unrouted' | 'stored'; message: StoredMessage }
  /** `gone` left its stream; `terminated` awaits its dead letter; `vanished` went to a stream that was deleted since. */
  | { where: 'gone' | 'terminated' | 'vanished' | 'cancelled' }
);

/** The tickets that were cancelled under one id, each with its stream. */
export type Cancelled = Record<string, string>;

export function cancelledKey(id: string): string {
  return `_cancelled.${hash('sha256', id).slice(0, 32)}`;
}

/** A job can be seen in several ways, and the one that is furthest along counts. Among equals, the later does. */
const RANK = { unrouted: 0, gone: 1, terminated: 1, vanished: 1, goneFromDeadLetters: 2, cancelled: 3, stored: 4 };

/** Jobs that a client has deleted with `term()`, each as its stream and sequence. */
async function unrestoredTerminations(broker: Broker): Promise<Set<string>> {
  const found = new Set<string>();
  const range = { to: Number.MAX_SAFE_INTEGER, subject: '$JS.EVENT.ADVISORY.CONSUMER.MSG_TERMINATED.>' };
  for await (const page of scan(broker, broker.names.notices, range)) {
    for (const notice of page) {
      const advisory = recordIn<{ stream: string; stream_seq: number; reason?: string }>(notice, 'stream_seq');
      if (advisory && isByClient(advisory.reason)) found.add(`${advisory.stream} ${advisory.stream_seq}`);
    }
  }
  return found;
}

/** The first sequence stored at or after `since`. */
async function firstSince(broker: Broker, { config, state }: StreamInfo, since: string | undefined): Promise<number> {
  if (since === undefined || state.messages === 0) return state.first_seq;
  const query = { start_time: new Date(millisOf(since)).toISOString(), next_by_subj: '>' };
  return (await getMessage(broker, config.name, query))?.seq ?? state.last_seq + 1;
}

/** The sightings of some ids, gathered from one source after another. */
class Search {
  readonly found = new Map<string, Sighting>();
  private readonly broker: Broker;
  private readonly ids: ReadonlySet<string>;
  private readonly routing: PastRouting;
  /** The streams in which a routed job can lie. */
  private readonly places: string[];

  constructor(broker: Broker, ids: ReadonlySet<string>, routing: PastRouting, places: string[]) {
    this.broker = broker;
    this.ids = ids;
    this.routing = routing;
    this.places = places;
  }

  async inHistory(from: number, to: number, progress: Progress | undefined): Promise<void> {
    for await (const page of scan(this.broker, this.broker.names.incoming, { from, to })) {
      for (const message of page) {
        const { jobId: id, stream } = await this.routing.of(message);
        const routed = message.seq <= (progress?.behind[stream] ?? progress?.through ?? 0);
        this.add({
          id,
          ticket: stampOf(message),
          stream,
          ...(routed ? { where: 'gone' } : { where: 'unrouted', message }),
        });
      }
    }
  }

  async atLedgerHits(hits: Hit[]): Promise<void> {
    const { broker } = this;
    const atEachHit = await pMap(
      hits,
      async ({ stream, seq, journalSeq }) => {
        const stored = seq ? await getMessage(broker, stream, { seq }) : undefined;
        if (stored) this.addStored(stream, stored);
        const accepted =
          journalSeq && !stored ? await getMessage(broker, broker.names.incoming, { seq: journalSeq }) : undefined;
        return accepted && { id: (await this.routing.of(accepted)).jobId, ticket: stampOf(accepted), stream, seq };
      },
      { concurrency: 64 },
    );
    const left = atEachHit.filter((job) => job !== undefined);
    if (left.length === 0) return;
    const terminated = await unrestoredTerminations(broker);
    for (const { seq, ...job } of left) {
      const where = seq || !this.places.includes(job.stream) ? 'gone' : 'vanished';
      this.add({ ...job, where: terminated.has(`${job.stream} ${seq}`) ? 'terminated' : where });
    }
  }

  async inStream(stream: string, from: number, to: number): Promise<void> {
    for await (const page of scan(this.broker, stream, { from, to }))
      for (const message of page) this.addStored(stream, message);
  }

  /** A job that moved during the search must not pass for finished. */
  async inArrivalsSince(before: StreamInfo[]): Promise<void> {
    if (![...this.found.values()].some(({ where }) => where === 'gone')) return;
    for (const { config, state } of await infosOf(this.broker, this.places)) {
      const lastSeen = before.find((info) => info.config.name === config.name)?.state.last_seq ?? 0;
      await this.inStream(config.name, lastSeen + 1, state.last_seq);
    }
  }

  async inCancellations(): Promise<void> {
    const runs = new Bucket(this.broker, this.broker.names.runsBucket);
    await pMap(
      [...this.ids],
      async (id) => {
        const { value = {} } = await runs.get<Cancelled>(cancelledKey(id));
        for (const [ticket, stream] of Object.entries(value)) this.add({ id, ticket, stream, where: 'cancelled' });
      },
      { concurrency: 64 },
    );
  }

  private add(sighting: Sighting): void {
    const earlier = this.found.get(sighting.ticket);
    if (this.ids.has(sighting.id) && (!earlier || this.rankOf(sighting) >= this.rankOf(earlier))) {
      this.found.set(sighting.ticket, sighting);
    }
  }

  private rankOf({ where, stream }: Sighting): number {
    return RANK[where === 'gone' && stream === this.broker.names.deadLetters ? 'goneFromDeadLetters' : where];
  }

  private addStored(stream: string, message: StoredMessage): void {
    const id = jobIdOf(message);
    if (this.ids.has(id)) this.add({ id, ticket: ticketOf(message), stream, where: 'stored', message });
  }
}

async function infosOf(broker: Broker, streams: string[]): Promise<StreamInfo[]> {
  return (await pMap(streams, (name) => streamInfo(broker, name), { concurrency: 32 })).filter(
    (info) => info !== undefined,
  );
}

/**
 * Every job with one of these ids, oldest first. The ledger says where most jobs lie, and whatever it does not cover
 * is read, so a gap in it costs only time. `fromSeq` leaves out jobs accepted before that one.
 */
export async function locate(
  broker: Broker,
  revisions: Revisions,
  ids: ReadonlySet<string>,
  fromSeq?: number,
): Promise<Sighting[]> {
  const { names } = broker;
  const { streams } = await revisions.active();
  const places = [...Object.keys(streams).map((stream) => names.tierStream(stream)), names.deadLetters];

  // Progress comes first: a job that it covers is then within the streams as they are read next.
  const progress = await readProgress(revisions.bucket);
  const since = fromSeq ? (await getMessage(broker, names.incoming, { seq: fromSeq }))?.time : undefined;
  const infos = await infosOf(broker, [names.ledger, names.incoming, ...places]);
  const extents = await pMap(infos, async (info) => ({ info, from: await firstSince(broker, info, since) }), {
    concurrency: 32,
  });
  const { hits, uncovered } = await searchLedger(broker, extents, ids);

  // The head comes last, so that it names the rules of every job within those extents.
  const search = new Search(broker, ids, await PastRouting.read(broker, revisions), places);
  for (const [from, to] of uncovered(names.incoming)) await search.inHistory(from, to, progress);
  await search.atLedgerHits(hits);
  for (const stream of places) for (const [from, to] of uncovered(stream)) await search.inStream(stream, from, to);
  await search.inArrivalsSince(infos);
  await search.inCancellations();
  return [...search.found.values()].toSorted(
    (a, b) =>
      acceptedMillisOf(a.ticket) - acceptedMillisOf(b.ticket) || journalSeqOf(a.ticket) - journalSeqOf(b.ticket),
  );
}
