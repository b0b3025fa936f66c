import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Broker } from '../farm/broker.ts';
import type { JobEvent } from '../job/events.ts';
import type { Priority } from '../job/priority.ts';
import { WORTH_A_PURGE } from '../nats/remove.ts';
import { eventAbout } from '../records/claims.ts';
import { EventLog } from '../records/event-log.ts';
import type { Finished } from '../records/events.ts';
import { endsWithin, sleep, slicesOf } from '../system/async.ts';
import { endedAttempt, type Outcome } from './outcome.ts';
import { purgeRun, runsOf } from './purge-runs.ts';
import type { Held } from './slot-table.ts';

/** The least time between two rounds, so that a busy worker's rounds are large. */
const ROUND_MS = 10;
const EVENTS_A_TURN = 64;
const ENDS_AN_EVENT = 64;
/** An ack does not wait longer than this for its event, or the job's lease could run out. */
const EVENTS_WITHIN_MS = 400;

/** Past both, it takes no more jobs: acks that lagged by a whole lease would have their jobs run again. */
const BEHIND = { jobs: 128, ms: 50 };

interface Completion {
  held: Held;
  event: JobEvent;
  /** It has nothing that the short form of an event cannot hold. */
  isShort: boolean;
}

/**
 * Ends short jobs in rounds, while the next ones run: one message records them all, and then they are acked. A consumer
 * takes acks in order, so one confirmed ack vouches for those before it. When that fails, they are all sent again.
 */
export class Completions {
  private waiting: Completion[] = [];
  private rounds: Promise<void> | undefined;
  private givenUp = false;
  private isLeaving = false;
  private roundBeganAt = 0;
  private readonly onRound: () => void;
  private readonly broker: Broker;
  private readonly events: EventLog;

  constructor(broker: Broker, stream: string, onRound: () => void) {
    this.onRound = onRound;
    this.broker = broker;
    this.events = new EventLog(broker, broker.names.poolRecord(stream));
  }

  get isBehind(): boolean {
    return this.waiting.length > BEHIND.jobs && performance.now() - this.roundBeganAt > BEHIND.ms;
  }

  add(held: Held, event: JobEvent, outcome: Outcome): void {
    const isShort = outcome.kind === 'done' && (outcome.output ?? outcome.detail ?? outcome.result) === undefined;
    if (!isShort) {
      const { startedAt, job } = held;
      const attempt = endedAttempt(
        { attempt: 1, host: event.host, startedAt, endedAt: startedAt + (event.ranMs ?? 0) },
        outcome,
      );
      const detail = 'detail' in outcome ? outcome.detail : undefined;
      this.events.add({ kind: 'ended', ...eventAbout(job), state: 'done', attempt, result: event.result, detail });
    }
    this.waiting.push({ held, event, isShort });
    this.rounds ??= this.runRounds();
  }

  /** Events that a full store still refuses after the last ack are given up: the acks are evidence too. */
  async flush(): Promise<void> {
    this.isLeaving = true;
    await this.rounds;
  }

  giveUp(): void {
    this.givenUp = true;
  }

  private async runRounds(): Promise<void> {
    const { events } = this;
    await nextTurn();
    while (this.waiting.length > 0 || (events.pendingBytes > 0 && !this.isLeaving)) {
      const rest = sleep(this.waiting.length > 0 ? ROUND_MS : 250);
      const [round, wasBehind] = [this.waiting, this.isBehind];
      [this.waiting, this.roundBeganAt] = [[], performance.now()];
      if (wasBehind) this.onRound();
      for (const part of slicesOf(
        round.filter(({ isShort }) => isShort),
        ENDS_AN_EVENT,
      )) {
        const jobs = part.map(({ held: { job, startedAt }, event }): Finished => [
          job.ticket,
          job.id,
          job.seq,
          startedAt,
          event.ranMs ?? 0,
        ]);
        events.add({ kind: 'finished', host: part[0]?.event.host ?? '', jobs });
      }
      await endsWithin(events.tryFlush(), EVENTS_WITHIN_MS);
      const jobs = round.map(({ held }) => held);
      // A purge leaves no evidence of its own.
      const left = events.pendingBytes === 0 ? await this.purgeWhatLeads(jobs).catch(() => jobs) : jobs;
      while (!(await this.ack(left)) && !this.givenUp) await sleep(250);
      await this.publish(round);
      await rest;
    }
    this.rounds = undefined;
  }

  /** A few in each turn of the event loop, so that they use the time in which the worker waits for a pull. */
  private async publish(round: Completion[]): Promise<void> {
    for (const part of slicesOf(round, EVENTS_A_TURN)) {
      for (const { event } of part) this.broker.announceOutcome(event);
      await nextTurn();
    }
  }

  /** Returns the jobs that are still to be acked. */
  private async purgeWhatLeads(jobs: Held[]): Promise<Held[]> {
    const ofOnePriority = async (own: Held[]): Promise<Held[]> => {
      const runs = runsOf(own);
      const longest = runs.reduce((best, run) => (run.length > best.length ? run : best));
      if (longest.length < WORTH_A_PURGE) return own;
      const at = runs.indexOf(longest);
      const isPurged = (await this.ack(runs.slice(0, at).flat())) && (await purgeRun(this.broker, longest));
      return isPurged ? runs.slice(at + 1).flat() : own;
    };
    return (
      await Promise.all(
        Map.groupBy(jobs, ({ job }) => job.priority)
          .values()
          .map(ofOnePriority),
      )
    ).flat();
  }

  private async ack(jobs: Held[]): Promise<boolean> {
    const { broker } = this;
    if (!broker.connected) return false;
    const [since, last] = [performance.now(), new Map<Priority, string>()];
    for (const held of jobs) {
      const earlier = last.get(held.job.priority);
      if (earlier) broker.nc.publish(earlier);
      last.set(held.job.priority, held.reply);
    }
    const answers = await Promise.allSettled(
      last.values().map((reply) => broker.nc.request(reply, '', { timeout: 2000 })),
    );
    return answers.every(({ status }) => status === 'fulfilled') && broker.uptimeMs >= performance.now() - since;
  }
}
