import pMap from 'p-map';
import type { Broker } from '../broker/connect.ts';
import { oldestAccepted } from '../broker/moved-in.ts';
import { brokerNow, isQuiet, type Pinned, pinnedConsumers } from '../broker/pool.ts';
import { type OpenRuns, refOf, type Run, runIn } from '../broker/runs.ts';
import { getMessage, scan, streamInfo } from '../broker/stored.ts';
import { pullSubject } from '../broker/wire.ts';
import { acceptedMillisOf, stampOf, ticketOf } from '../job/message.ts';
import type { StreamSettings } from '../rules/farm.ts';
import type { Supervisor } from './supervisor.ts';
import type { Reports } from './reports.ts';
import { settleFailed, settleSpent } from './spent.ts';
import { ifWaiting, type WaitingMoves } from './waiting-moves.ts';

const RECORDS_A_PASS = 200;
const SUSPECT_MS = 5000;
const MOST_NUDGES = 64;

/**
 * The broker reports a job's last lapsed lease only when it next tries to deliver it, which with no worker is never.
 * A pull too small for any job makes it try, and uses up no delivery.
 */
async function nudge(broker: Broker, consumer: Pinned): Promise<void> {
  const suspects = Math.min(
    consumer.num_redelivered,
    consumer.num_ack_pending,
    isQuiet(consumer, broker.uptimeMs) ? MOST_NUDGES : 1,
  );
  const subject = pullSubject(consumer.stream_name, consumer.name);
  for (let nudges = 0; nudges < suspects; nudges++) {
    const { headers } = await broker.nc.request(subject, '{"batch":1,"max_bytes":1,"no_wait":true}', { timeout: 1000 });
    if (headers?.code !== 409) return;
  }
}

/** Finds what no notice announces: expired jobs, half-done moves, and what a lost notice would leave behind. */
export class Sweeper {
  /** For each consumer, the job that it seems to have given up. */
  private readonly suspects = new Map<string, { suspect: string; floor: number; since: number }>();
  private readonly silentSince = new WeakMap<Run, number | undefined>();
  private nextRecord = 0;
  private readonly supervisor: Supervisor;
  private readonly moves: WaitingMoves;
  private readonly reports: Reports;
  private readonly openRuns: OpenRuns;

  constructor(supervisor: Supervisor, moves: WaitingMoves, reports: Reports, openRuns: OpenRuns) {
    this.supervisor = supervisor;
    this.moves = moves;
    this.reports = reports;
    this.openRuns = openRuns;
  }

  expire(): Promise<void> {
    return this.eachStream(async (stream, { ttlMs }) => {
      await this.moves.run(stream);
      if (ttlMs === undefined) return;
      for (const consumer of await pinnedConsumers(this.supervisor.broker, stream)) {
        const acceptedBefore = brokerNow(consumer) - ttlMs;
        if (!(await this.hasExpired(stream, consumer, acceptedBefore))) continue;
        const { state } = await this.supervisor.broker.jsm.streams.info(consumer.stream_name);
        await this.moves.run(stream, { lastSeq: state.last_seq, acceptedBefore, ttlMs });
        return;
      }
    });
  }

  /** A job that the broker will never deliver again lies below its consumer's ack floor. */
  findForgotten(): Promise<void> {
    const { broker } = this.supervisor;
    return this.eachStream(async (stream, settings) => {
      const source = broker.names.tierStream(stream);
      if ((await broker.jsm.streams.info(source)).state.messages === 0) return;
      for (const consumer of await pinnedConsumers(broker, stream)) {
        await nudge(broker, consumer);
        const subject = broker.names.jobs(stream, consumer.priority);
        const floor = (consumer.num_ack_pending === 0 ? consumer.delivered : consumer.ack_floor).stream_seq;
        const first = floor > 0 ? await getMessage(broker, source, { seq: 1, next_by_subj: subject }) : undefined;
        // An ack moves the floor before it removes the job, so once is not enough.
        const suspect = first && first.seq <= floor ? stampOf(first) : '';
        const previous = this.suspects.get(subject);
        if (previous?.suspect !== suspect) this.suspects.set(subject, { suspect, floor, since: performance.now() });
        if (suspect === '' || previous?.suspect !== suspect || performance.now() - previous.since < SUSPECT_MS)
          continue;
        this.suspects.delete(subject);
        for await (const page of scan(broker, source, { to: Math.min(floor, previous.floor), subject })) {
          for (const { seq } of page) {
            await this.reports.alone(stream, seq, async () => {
              const message = await getMessage(broker, source, { seq });
              return (
                message &&
                settleSpent(this.supervisor, { stream, settings, message }, settings.attempts, 'lease-lapsed')
              );
            });
          }
        }
      }
    });
  }

  /** Closes records whose jobs are gone, and acts on failures whose reports were never sent. */
  async checkRecords(): Promise<void> {
    const { supervisor } = this;
    const { broker, runs } = supervisor;
    const all = this.openRuns.all();
    const start = this.nextRecord < all.length ? this.nextRecord : 0;
    this.nextRecord = start + RECORDS_A_PASS;
    await pMap(
      all.slice(start, this.nextRecord),
      async (run) => {
        const { job, report, state } = run;
        const message = await getMessage(broker, broker.names.tierStream(job.stream), { seq: job.seq });
        const settings = supervisor.farm().streams[job.stream];
        if (message?.time !== job.time) {
          const { value, revision } = await runs.get(job);
          if (value?.state === state && (await streamInfo(broker, broker.names.tierStream(job.stream))))
            await runs.put(runIn('done', job, value), revision);
        } else if (state === 'failed' && report && settings) {
          await this.reports.alone(job.stream, job.seq, () =>
            settleFailed(supervisor, { stream: job.stream, settings, message }, report),
          );
        } else if (settings && (await this.hasSpentItsLastAttempt(run, settings))) {
          await this.reports.alone(job.stream, job.seq, () =>
            settleSpent(supervisor, { stream: job.stream, settings, message }, run.delivery, 'lease-lapsed'),
          );
        }
      },
      { concurrency: 16 },
    );
  }

  /** A job that was queued anew has deliveries left after its last attempt, so the broker never reports it. */
  private async hasSpentItsLastAttempt(run: Run, { attempts, leaseMs }: StreamSettings): Promise<boolean> {
    if (run.state !== 'running' || run.attempt < attempts || run.job.earlierAttempts === 0) return false;
    const since = (await this.supervisor.runs.isHeld(run))
      ? undefined
      : (this.silentSince.get(run) ?? performance.now());
    this.silentSince.set(run, since);
    return since !== undefined && performance.now() - since > leaseMs;
  }

  private async hasExpired(stream: string, consumer: Pinned, acceptedBefore: number): Promise<boolean> {
    const { broker } = this.supervisor;
    if (consumer.num_pending + consumer.num_ack_pending === 0) return false;
    if (consumer.num_pending > 0 && (await oldestAccepted(broker, consumer)) < acceptedBefore) return true;
    const range = {
      to: consumer.num_ack_pending > 0 ? consumer.delivered.stream_seq : 0,
      subject: broker.names.jobs(stream, consumer.priority),
    };
    for await (const page of scan(broker, consumer.stream_name, range)) {
      for (const message of page) {
        if (acceptedMillisOf(ticketOf(message)) >= acceptedBefore) continue;
        if (await ifWaiting(this.supervisor, refOf(stream, message), consumer)) return true;
      }
    }
    return false;
  }

  /** One stream's trouble does not keep the others from their turn. */
  private async eachStream(task: (stream: string, settings: StreamSettings) => Promise<void>): Promise<void> {
    const failures: unknown[] = [];
    await pMap(
      Object.entries(this.supervisor.farm().streams),
      async ([stream, settings]) => {
        if (!this.moves.isBusy(stream)) await task(stream, settings).catch((error: unknown) => failures.push(error));
      },
      { concurrency: 8 },
    );
    if (failures.length > 0) throw failures[0];
  }
}
