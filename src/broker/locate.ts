import { hash } from 'node:crypto';
import type { StreamInfo } from '@nats-io/jetstream';
import {
  jobIdOf,
  journalSeqOf,
  millisOf,
  stampOf,
  type StoredMessage,
  ticketOf,
  acceptedMillisOf,
} from '../job/message.ts';
import { Bucket, recordIn } from './bucket.ts';
import type { Broker } from './connect.ts';
import { forwarded, type Outgoing } from './envelope.ts';
import { searchLedger } from './ledger-search.ts';
import { inParallel } from './loop.ts';
import { readProgress } from './progress.ts';
import { revisionAt, type Revisions } from './revisions.ts';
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

/** A job can be seen in several ways, and the one that is furthest along counts. */
const RANK = { unrouted: 0, gone: 1, terminated: 1, vanished: 1, cancelled: 2, stored: 3 };

class Search {
  readonly found = new Map<string, Sighting>();

  constructor(
    private readonly broker: Broker,
    private readonly ids: ReadonlySet<string>,
  ) {}

  add(sighting: Sighting): void {
    const earlier = this.found.get(sighting.ticket);
    if (this.ids.has(sighting.id) && RANK[sighting.where] >= RANK[earlier?.where ?? 'unrouted']) {
      this.found.set(sighting.ticket, sighting);
    }
  }

  addStored(stream: string, message: StoredMessage): void {
    const id = jobIdOf(message);
    if (this.ids.has(id)) this.add({ id, ticket: ticketOf(message), stream, where: 'stored', message });
  }

  async scanStored(stream: string, from: number, to: number): Promise<void> {
    for await (const page of scan(this.broker, stream, { from, to }))
      for (const message of page) this.addStored(stream, message);
  }
}

/** What the router made, or will make, of a job in the incoming stream. */
export async function routingOf(
  broker: Broker,
  revisions: Revisions,
): Promise<(job: StoredMessage) => Promise<Outgoing & { revision: number }>> {
  const head = await revisions.head();
  const { revision: active } = await revisions.active(head);
  return async (job) => {
    const revision = head ? revisionAt(head, job.seq) : active;
    const decision = (await revisions.rules(revision.hash)).decide(job);
    return {
      ...forwarded(job, decision, broker),
      revision: revision.number,
    };
  };
}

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
  const infosOf = async (wanted: string[]): Promise<StreamInfo[]> =>
    (await inParallel(wanted, 32, (name) => streamInfo(broker, name))).filter((info) => info !== undefined);

  // Progress comes first: a job that it covers is then within the streams as they are read next.
  const progress = await readProgress(revisions.bucket);
  const since = fromSeq ? (await getMessage(broker, names.incoming, { seq: fromSeq }))?.time : undefined;
  const infos = await infosOf([names.ledger, names.incoming, ...places]);
  const extents = await inParallel(infos, 32, async (info) => ({ info, from: await firstSince(broker, info, since) }));
  const { hits, uncovered } = await searchLedger(broker, extents, ids);
  const route = await routingOf(broker, revisions);
  const search = new Search(broker, ids);

  for (const [from, to] of uncovered(names.incoming)) {
    for await (const page of scan(broker, names.incoming, { from, to })) {
      for (const message of page) {
        const { jobId: id, stream } = await route(message);
        const routed = message.seq <= (progress?.behind[stream] ?? progress?.through ?? 0);
        search.add({
          id,
          ticket: stampOf(message),
          stream,
          ...(routed ? { where: 'gone' } : { where: 'unrouted', message }),
        });
      }
    }
  }
  const seen = await inParallel(hits, 64, async ({ stream, seq, journalSeq }) => {
    const stored = seq ? await getMessage(broker, stream, { seq }) : undefined;
    if (stored) return search.addStored(stream, stored);
    const accepted = journalSeq ? await getMessage(broker, names.incoming, { seq: journalSeq }) : undefined;
    return (
      accepted &&
      ({
        id: (await route(accepted)).jobId,
        ticket: stampOf(accepted),
        stream,
        seq,
        where: seq || !places.includes(stream) ? 'gone' : 'vanished',
      } as const)
    );
  });
  const terminated = seen.some(Boolean) ? await unrestoredTerminations(broker) : undefined;
  for (const sighting of seen) {
    if (sighting)
      search.add(
        terminated?.has(`${sighting.stream} ${sighting.seq}`) ? { ...sighting, where: 'terminated' } : sighting,
      );
  }
  for (const stream of places) for (const [from, to] of uncovered(stream)) await search.scanStored(stream, from, to);

  if ([...search.found.values()].some(({ where }) => where === 'gone')) {
    // A job that moved meanwhile must not pass for finished.
    for (const { config, state } of await infosOf(places)) {
      const before = infos.find((info) => info.config.name === config.name)?.state.last_seq ?? 0;
      await search.scanStored(config.name, before + 1, state.last_seq);
    }
  }
  const runs = new Bucket(broker, names.runsBucket);
  await inParallel([...ids], 64, async (id) => {
    const { value = {} } = await runs.get<Cancelled>(cancelledKey(id));
    for (const [ticket, stream] of Object.entries(value)) search.add({ id, ticket, stream, where: 'cancelled' });
  });
  return [...search.found.values()].toSorted(
    (a, b) =>
      acceptedMillisOf(a.ticket) - acceptedMillisOf(b.ticket) || journalSeqOf(a.ticket) - journalSeqOf(b.ticket),
  );
}
