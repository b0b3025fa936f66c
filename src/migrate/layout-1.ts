/** Layout 1 had no records. This writes the events that give each job the state that the first release reported. */
import type { Broker } from '../farm/broker.ts';
import { type Checkpoint, CHECKPOINT_KEY, checkpointInEvents, floorOf, type StreamTail } from '../farm/checkpoint.ts';
import { provisionOrFail } from '../farm/provision.ts';
import type { ActiveFarm } from '../farm/revisions.ts';
import { topologyOf } from '../farm/topology.ts';
import { decidedJobs, isRouted } from '../farm/unrouted.ts';
import type { Log } from '../job/log.ts';
import { incomingSeqOf } from '../job/message.ts';
import { Refusal } from '../job/reasons.ts';
import { lastToken } from '../job/subject.ts';
import { Bucket, recordIn } from '../nats/bucket.ts';
import { leaderInfo, nanosOf, scan } from '../nats/stored.ts';
import { terminationsOf } from '../records/advisories.ts';
import { attemptOf, type Claim, Claims, eventAbout } from '../records/claims.ts';
import { EventLog } from '../records/event-log.ts';
import { sightingOf } from '../records/events.ts';
import { printable } from '../text/text.ts';
import { finishHalfMoves } from './half-moves.ts';
import { readLedger } from './ledger.ts';

const LAYOUT_1_STATES: Record<string, Claim['state']> = { failed: 'dead', moving: 'waiting' };
const HISTORY_LINE = /^(\S+) attempt (\d+) on (\S+): (.*)/;

class Migration {
  readonly events: EventLog;
  readonly tails: Record<string, StreamTail> = {};
  private readonly broker: Broker;
  private readonly checkpoint: Checkpoint;
  /** The tickets of the jobs that lie in a stream. */
  private readonly present = new Set<string>();
  /** For each cancelled ticket, the hash of its id and its stream. */
  private readonly cancelled = new Map<string, { id: string; stream: string }>();

  constructor(broker: Broker, checkpoint: Checkpoint) {
    this.broker = broker;
    this.checkpoint = checkpoint;
    this.events = new EventLog(broker);
  }

  async readCancellations(): Promise<void> {
    const { broker } = this;
    const bucket = new Bucket(broker, broker.names.runsBucket);
    for await (const page of scan(broker, bucket.stream, {
      to: Number.MAX_SAFE_INTEGER,
      subject: bucket.subjectOf('_cancelled.*'),
    }))
      for (const message of page)
        for (const [ticket, stream] of Object.entries(recordIn<Record<string, string>>(message) ?? {}))
          this.cancelled.set(ticket, { id: `sha256:${lastToken(message.subject)}`, stream });
  }

  async recordStored(stream: string): Promise<void> {
    const { broker, checkpoint, events } = this;
    const { created, state } = await leaderInfo(broker, stream);
    const routedThrough = checkpoint.behind[stream] ?? checkpoint.through;
    let seq = state.last_seq;
    for await (const page of scan(broker, stream, { to: state.last_seq })) {
      for (const message of page) {
        const sighting = sightingOf(broker.names, stream, message);
        this.present.add(sighting.ticket);
        this.cancelled.delete(sighting.ticket);
        events.add(sighting);
        // The forwarder must recognise what the last one wrote past its checkpoint.
        if (incomingSeqOf(sighting.ticket) > routedThrough) seq = Math.min(seq, message.seq - 1);
      }
      await events.flush();
    }
    this.tails[stream] = { created, seq, since: 0 };
  }

  /** Gives the stored jobs their revisions, and the others their ends. */
  async recordHistory(from: number): Promise<void> {
    const { broker, checkpoint, events } = this;
    const { names } = broker;
    const terminated = new Set<string>();
    for (const stream of Object.keys(this.tails))
      for (const { seq } of await terminationsOf(broker, stream)) terminated.add(`${stream} ${seq}`);
    const [lastPlaces, terminatedAt, deleted] = [
      new Map<number, string>(),
      new Map<number, number>(),
      new Set<number>(),
    ];
    const createdAt = new Map(Object.entries(this.tails).map(([stream, { created }]) => [stream, nanosOf(created)]));
    await readLedger(broker, ({ stream, seq, incomingSeq, time }) => {
      if (incomingSeq < from || time < nanosOf(checkpoint.journal) || lastPlaces.get(incomingSeq) === names.deadLetters)
        return;
      lastPlaces.set(incomingSeq, stream);
      if (time < (createdAt.get(stream) ?? '')) deleted.add(incomingSeq);
      else if (terminated.has(`${stream} ${seq}`)) terminatedAt.set(incomingSeq, seq);
    });
    for await (const jobs of decidedJobs(broker, from)) {
      for (const job of jobs) {
        const { jobId: id, ticket, incomingSeq, route, revision, priority, refusal } = job;
        const [place, termSeq] = [lastPlaces.get(incomingSeq) ?? job.stream, terminatedAt.get(incomingSeq)];
        const stream = refusal ? undefined : names.streamOf(place === names.deadLetters ? job.stream : place);
        const accepted = {
          kind: 'accepted',
          id,
          ticket,
          route,
          revision,
          stream,
          priority: stream ? priority : undefined,
        } as const;
        if (this.present.has(ticket)) {
          if (place === job.stream || place === names.deadLetters) events.add(accepted);
        } else if (this.cancelled.delete(ticket)) {
          events.add(accepted);
          events.add({ kind: 'cancelled', id, ticket });
        } else if (!isRouted(job, checkpoint) || deleted.has(incomingSeq)) {
          // It is yet to be routed, or its state was unknown.
        } else if (place === names.deadLetters) {
          const { reason, detail } = refusal ?? new Refusal('failed', 'Its dead letter has been replayed or purged.');
          events.add({ ...accepted, kind: 'dead-lettered', letter: 0, reason, detail: printable(detail) });
        } else if (termSeq !== undefined && stream) {
          events.add({ ...accepted, kind: 'placed', cause: 'routed', stream, seq: termSeq, priority });
        } else {
          events.add(accepted);
          events.add({ kind: 'acked', id, ticket });
        }
      }
      await events.flush();
    }
    for (const [ticket, { id, stream }] of this.cancelled)
      events.add({ kind: 'cancelled', id, ticket, stream: names.streamOf(stream) });
  }

  async recordClaims(): Promise<void> {
    const { broker, events } = this;
    const claims = new Claims(broker);
    for await (const stored of claims.all()) {
      const { job, retryAt, report, history } = stored;
      const renamed = LAYOUT_1_STATES[stored.state];
      if (renamed)
        await claims.change(job, (claim) => (claim?.state === stored.state ? { ...claim, state: renamed } : undefined));
      if (!this.present.has(job.ticket)) continue;
      const about = eventAbout(job);
      for (const line of history) {
        const [, started = '', attempt, host, detail] = HISTORY_LINE.exec(line) ?? [];
        const failed = {
          attempt: Number(attempt),
          host,
          startedAt: Date.parse(started),
          outcome: 'failed',
          detail,
        } as const;
        if (detail !== undefined) events.add({ kind: 'ended', ...about, state: 'retrying', attempt: failed });
      }
      const state = renamed ?? stored.state;
      if (state === 'running') events.add({ kind: 'started', ...about, attempt: attemptOf(stored) });
      else if (state === 'retrying' || state === 'dead')
        events.add({ kind: 'ended', ...about, state, retryAt, reason: report?.reason, detail: report?.detail });
    }
  }
}

/** Does nothing unless the last checkpoint is of layout 1. The new one is stored last, so it can be cut off anywhere. */
export async function recordJobsOfLayout1(broker: Broker, farm: ActiveFarm, log: Log): Promise<void> {
  const { names } = broker;
  const { value: checkpoint, revision } = await broker.state.get<Checkpoint>(CHECKPOINT_KEY, 'through');
  if (!checkpoint || checkpoint.tails) return;
  log.info({}, 'Migrating the farm from layout 1. Routing goes on when that is done.');
  // From here on, every ack leaves evidence.
  await provisionOrFail(broker, topologyOf(names, farm.rules.farm, farm.streams), 'repair');
  const streams = Object.keys(farm.streams);
  await finishHalfMoves(broker, streams);

  const migration = new Migration(broker, checkpoint);
  await migration.readCancellations();
  for (const stream of streams) await migration.recordStored(names.tierStream(stream));
  await migration.recordStored(names.deadLetters);
  const recorded = await checkpointInEvents(broker);
  await migration.recordHistory(floorOf(recorded?.journal === checkpoint.journal ? recorded : undefined) + 1);
  await migration.recordClaims();
  const migrated = { ...checkpoint, tails: migration.tails };
  await migration.events.flush(migrated);
  if (!(await broker.state.put(CHECKPOINT_KEY, migrated, { expect: revision })))
    throw new Error('An older router is still routing.');
}
