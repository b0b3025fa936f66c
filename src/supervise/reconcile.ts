import { type PoolConsumer, poolConsumers } from '../farm/pool.ts';
import type { Place } from '../job/lifecycle.ts';
import { SHELVES } from '../job/priority.ts';
import { isOpen, isQueued, type JobRecord } from '../job/record.ts';
import { leaderInfo } from '../nats/stored.ts';
import { terminationsOf } from '../records/advisories.ts';
import { refOfGone } from '../records/claims.ts';
import { endOfIncoming } from '../records/find-copies.ts';
import type { Step } from '../records/move-plan.ts';
import { GONE } from '../records/scan-records.ts';
import { loadSources } from '../records/sources.ts';
import { count, listOf } from '../text/text.ts';
import { findMissing } from './missing.ts';
import { announcedJobs, type Supervisor } from './supervisor.ts';
import { sortOut } from './surplus.ts';

/** Time for a worker's event, or the broker's word of an ack, to be stored. */
const EVIDENCE_WITHIN_MS = 2500;
/** A job that has ended lies in its stream for a moment longer, so only a lasting surplus counts. */
const SURPLUS = { lastsMs: 3000, lookedIntoEveryMs: 300_000 };
const REFILLS_A_MOVE = 1024;

const PERHAPS_ACKED =
  "Someone purged or deleted it, or a plain NATS client acked it and the broker's word of that was lost.";
const NEVER_HANDED_OUT = 'No worker was given it, so someone purged or deleted it.';
const PAST_HISTORY = 'Its stream lost it, and it is no longer in the history.';

interface Suspects {
  since: number;
  records: JobRecord[];
  consumers: PoolConsumer[];
}

/** Compares one tier stream with the records. */
export class Reconciler {
  private readonly supervisor: Supervisor;
  private readonly stream: string;
  private readonly source: string;
  private suspects: Suspects | undefined;
  /** The stream's end, as far as the events had named it before the last comparison. */
  private namedThrough = 0;
  private hasSurplus = false;
  private sortOutAt: number | undefined;

  constructor(supervisor: Supervisor, stream: string) {
    this.supervisor = supervisor;
    this.stream = stream;
    this.source = supervisor.broker.names.tierStream(stream);
  }

  async pass(): Promise<void> {
    const { records } = this.supervisor;
    await alignWith(this.supervisor, this.source);
    await this.refill();
    const { suspects } = this;
    if (suspects && performance.now() - suspects.since < EVIDENCE_WITHIN_MS) return;
    if (suspects) await this.declareLost(suspects);
    this.suspects = undefined;
    // A first look at the index as it is spares an idle or matching stream the rest.
    this.namedThrough = this.supervisor.writer.to(this.source).tail?.seq ?? 0;
    if (!(await this.compare(false))) await records.frozen(() => this.compare(true));
    if (!this.hasSurplus) this.sortOutAt = undefined;
    else if (performance.now() > (this.sortOutAt ??= performance.now() + SURPLUS.lastsMs))
      this.sortOutAt =
        (await sortOut(this.supervisor, this.stream)) > 0 ? undefined : performance.now() + SURPLUS.lookedIntoEveryMs;
  }

  /** Whether the counts agree. If not, and `closely`, it looks for the difference. */
  private async compare(closely: boolean): Promise<boolean> {
    const { supervisor, stream, source } = this;
    const { broker, records } = supervisor;
    const { state } = await leaderInfo(broker, source, broker.names.jobs(stream, '*'));
    const tallies = await records.index.call(
      'tallies',
      SHELVES.map((shelf) => ({ stream, shelf, handedOut: 0 })),
    );
    const onRecord = tallies.map(({ waiting, running, retrying, dead }) => waiting + running + retrying + dead);
    const surplus = SHELVES.map(
      (shelf, index) => (state.subjects?.[broker.names.jobs(stream, shelf)] ?? 0) - (onRecord[index] ?? 0),
    );
    this.hasSurplus = false;
    if (surplus.every((jobs) => jobs === 0) || !closely) return surplus.every((jobs) => jobs === 0);

    const consumers = await poolConsumers(broker, stream);
    const missing: JobRecord[][] = [];
    for (const [index, shelf] of SHELVES.entries())
      if (onRecord[index])
        missing.push(
          await findMissing(supervisor, stream, shelf, consumers[index]?.delivered.stream_seq ?? 0, onRecord[index]),
        );
    if (missing.some(({ length }) => length > 0))
      this.suspects = { since: performance.now(), records: missing.flat(), consumers };
    this.hasSurplus = surplus.reduce((sum, jobs) => sum + jobs) > state.last_seq - this.namedThrough;
    return false;
  }

  private declareLost({ records: suspects, consumers }: Suspects): Promise<void> {
    const { supervisor, stream, source } = this;
    const { broker, records, mover } = supervisor;
    return mover.exclusively(async () => {
      // After an outage, workers need a moment to store what they could not.
      if (broker.uptimeMs < EVIDENCE_WITHIN_MS) return;
      const terminated = new Set((await terminationsOf(broker, source)).map(({ seq }) => seq));
      await records.catchUp();
      const isAnnounced = announcedJobs(supervisor, stream);
      const now = await records.index.call(
        'withTickets',
        suspects.map(({ ticket }) => ticket),
      );
      // A running job's worker says how it ends, and a dead one gets its letter.
      const lost = now.flatMap((record, index) =>
        record &&
        isQueued(record) &&
        record.stream === stream &&
        record.seq === suspects[index]?.seq &&
        record.state !== 'running' &&
        isOpen(record.state) &&
        !terminated.has(record.seq) &&
        !isAnnounced(record)
          ? record
          : [],
      );
      const wasHandedOut = ({ priority, parked, seq }: JobRecord & Place): boolean =>
        !parked &&
        seq <= (consumers.find((consumer) => consumer.priority === priority)?.delivered.stream_seq ?? Infinity);
      await this.lose(lost, (record) => `${GONE} ${wasHandedOut(record) ? PERHAPS_ACKED : NEVER_HANDED_OUT}`);
    });
  }

  /** Puts back, from the history, what the stream's store has lost of its end. */
  private async refill(): Promise<void> {
    const { supervisor, stream } = this;
    const { broker, records, mover, log } = supervisor;
    const cutOff = (): Promise<JobRecord[]> => records.index.call('inState', stream, 'not-routed', REFILLS_A_MOVE);
    // Workers must have had time to say what they still run.
    while (broker.uptimeMs > EVIDENCE_WITHIN_MS && (await cutOff()).length > 0) {
      const handled = await mover.exclusively(async (move) => {
        await records.catchUp();
        const isAnnounced = announcedJobs(supervisor, stream);
        const due = (await cutOff()).filter((record) => !isAnnounced(record));
        const steps = due.map((record): Step => {
          const job = refOfGone(record);
          return {
            kind: 'queue',
            cause: 'refilled',
            isGone: true,
            job,
            stream,
            priority: job.priority,
            parked: record.parked,
            turn: record.turn,
            route: record.route,
            attempts: job.earlierAttempts,
          };
        });
        const moved = new Set((await move(await loadSources(broker, steps))).map(({ job }) => job.ticket));
        if (moved.size > 0)
          log.warn(
            { stream },
            `${stream} had lost ${count(moved.size, 'job')} from its end. They are restored from the history.`,
          );
        await this.lose(
          due.filter(({ ticket }) => !moved.has(ticket)),
          () => PAST_HISTORY,
        );
        await records.catchUp();
        return due.length;
      });
      // What was cut off may have included the store's note that a job was removed.
      if (handled > 0 && handled < REFILLS_A_MOVE) await sortOut(supervisor, stream);
      if (handled < REFILLS_A_MOVE) return;
    }
  }

  private async lose<Job extends JobRecord>(jobs: Job[], detailOf: (job: Job) => string): Promise<void> {
    const { broker, writer, log } = this.supervisor;
    const { stream } = this;
    if (jobs.length === 0) return;
    for (const job of jobs) writer.events.add({ kind: 'lost', id: job.id, ticket: job.ticket, detail: detailOf(job) });
    await writer.events.flush();
    for (const { id, ticket, priority, cancelling } of jobs)
      broker.announceOutcome({ id, ticket, stream, priority, outcome: cancelling ? 'cancelled' : 'lost' });
    const ids = jobs.flatMap(({ id, cancelling }) => (cancelling ? [] : id));
    if (ids.length > 0)
      log.error({ stream }, `${count(ids.length, 'job')} left ${stream} with no sign of an end: ${listOf(ids, 5)}.`);
  }
}

/** Has the events account for what the lead did not write to a stream, or for an end that the stream has lost. */
export async function alignWith(supervisor: Supervisor, brokerStream: string): Promise<void> {
  const { broker, writer } = supervisor;
  const destination = writer.to(brokerStream);
  const before = destination.tail;
  const info = await leaderInfo(broker, brokerStream);
  if (destination.isLevelWith(info) || destination.tail !== before) return;
  await destination.exclusively(async () => {
    await writer.confirmLead();
    await destination.align();
    const incoming = await endOfIncoming(broker);
    const checkpoint = supervisor.checkpoint();
    const isPassed = checkpoint?.journal === incoming.created && checkpoint.through >= incoming.seq;
    if (isPassed && checkpoint.behind[brokerStream] === undefined) destination.level();
  });
}
