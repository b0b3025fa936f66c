import type { Broker } from '../farm/broker.ts';
import { isLockPause, readGate } from '../farm/gate.ts';
import { isQuiet, type PoolConsumer, poolConsumers } from '../farm/pool.ts';
import { updateConsumer } from '../farm/provision.ts';
import { stampOf } from '../job/message.ts';
import { getMessage, leaderInfo, scan } from '../nats/stored.ts';
import { pullSubject } from '../nats/wire.ts';
import { refOf } from '../records/claims.ts';
import type { StreamSettings } from '../rules/farm.ts';
import type { Reports } from './reports.ts';
import { settleSpent } from './spent.ts';
import type { Supervisor } from './supervisor.ts';

const SUSPECT_MS = 5000;
const MOST_NUDGES = 64;

/**
 * The broker reports a job's last lapsed lease only when it next tries to deliver it, which with no worker is never.
 * A pull too small for any job makes it try, and uses up no delivery.
 */
async function nudge(broker: Broker, consumer: PoolConsumer): Promise<void> {
  const suspects = Math.min(
    consumer.num_redelivered,
    consumer.num_ack_pending,
    isQuiet(consumer, broker.uptimeMs) ? MOST_NUDGES : 1,
  );
  const subject = pullSubject(broker, consumer.stream_name, consumer.name);
  for (let nudges = 0; nudges < suspects; nudges++) {
    const { headers } = await broker.nc.request(subject, '{"batch":1,"max_bytes":1,"no_wait":true}', { timeout: 1000 });
    if (headers?.code !== 409) return;
  }
}

/** Finds the jobs that lie in a stream, and that its consumers will never hand out. */
export class ForgottenJobs {
  /** For each consumer, the job that it seems to have given up. */
  private readonly suspects = new Map<string, { suspect: string; floor: number; since: number }>();
  /** The consumers that counted no job at the last look, although one lay ahead of them. */
  private readonly miscounting = new Set<string>();
  private readonly supervisor: Supervisor;
  private readonly reports: Reports;

  constructor(supervisor: Supervisor, reports: Reports) {
    this.supervisor = supervisor;
    this.reports = reports;
  }

  async find(stream: string, settings: StreamSettings): Promise<void> {
    const { broker } = this.supervisor;
    const { state } = await leaderInfo(broker, broker.names.tierStream(stream), broker.names.jobs(stream, '*'));
    if (state.messages === 0) return;
    // A lapsed lease or a plain client's retry rings no bell, and a worker may have missed one.
    broker.ring(broker.names.tierStream(stream));
    const consumers = await poolConsumers(broker, stream);
    // A full store keeps no lock, and a consumer may be recreated just as one ends.
    if (consumers.some(isLockPause) && !(await readGate(broker, stream)).lock)
      await this.supervisor.gates.openIfUnused(stream, true);
    for (const consumer of consumers) {
      const subject = broker.names.jobs(stream, consumer.priority);
      if (!state.subjects?.[subject]) continue;
      await this.checkCount(consumer, subject, state.last_seq);
      if (!consumer.paused) await nudge(broker, consumer);
      await this.checkFloor(stream, settings, consumer, subject);
    }
  }

  /** Deletions can leave a consumer's count short, and at zero it refuses a `no_wait` pull. A new filter has it count again. */
  private async checkCount(consumer: PoolConsumer, subject: string, lastSeq: number): Promise<void> {
    const { broker, log } = this.supervisor;
    const query = { seq: consumer.delivered.stream_seq + 1, next_by_subj: subject };
    const ahead = consumer.num_pending === 0 ? await getMessage(broker, consumer.stream_name, query) : undefined;
    const wasSuspect = this.miscounting.delete(subject);
    if (!ahead || ahead.seq > lastSeq) return;
    if (!wasSuspect) return void this.miscounting.add(subject);
    await updateConsumer(broker, consumer, { filter_subjects: [subject, `${subject}-recount`] });
    await updateConsumer(broker, consumer, { filter_subject: subject });
    broker.ring(consumer.stream_name);
    log.info(
      { stream: consumer.stream_name },
      `The consumer ${consumer.name} of ${consumer.stream_name} had lost count of its jobs, and is mended.`,
    );
  }

  /** A job that the broker will never deliver again lies below its consumer's ack floor. */
  private async checkFloor(
    stream: string,
    settings: StreamSettings,
    consumer: PoolConsumer,
    subject: string,
  ): Promise<void> {
    const { broker } = this.supervisor;
    const source = consumer.stream_name;
    const floor = (consumer.num_ack_pending === 0 ? consumer.delivered : consumer.ack_floor).stream_seq;
    const first = floor > 0 ? await getMessage(broker, source, { seq: 1, next_by_subj: subject }) : undefined;
    // An ack moves the floor before it removes the job, so once is not enough.
    const suspect = first && first.seq <= floor ? stampOf(first) : '';
    const previous = this.suspects.get(subject);
    if (previous?.suspect !== suspect) this.suspects.set(subject, { suspect, floor, since: performance.now() });
    if (suspect === '' || previous?.suspect !== suspect || performance.now() - previous.since < SUSPECT_MS) return;
    this.suspects.delete(subject);
    for await (const page of scan(broker, source, { to: Math.min(floor, previous.floor), subject })) {
      for (const { seq } of page) {
        await this.reports.alone(stream, seq, async () => {
          const message = await getMessage(broker, source, { seq });
          return (
            message && settleSpent(this.supervisor, refOf(stream, message), settings, settings.attempts, 'lease-lapsed')
          );
        });
      }
    }
  }
}
