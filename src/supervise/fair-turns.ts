import { type PoolConsumer, poolConsumers } from '../farm/pool.ts';
import { PRIORITIES } from '../job/priority.ts';
import { leaderInfo } from '../nats/stored.ts';
import { shelvingStep } from '../records/move-plan.ts';
import { Wakeup } from '../system/async.ts';
import { moveRecords } from './move-waiting.ts';
import type { Supervisor } from './supervisor.ts';

/** How many jobs lie ready for the pool: this many, and what it takes in this long. */
const AHEAD = { jobs: 16, ms: 250, most: 4096 };
const LOOKS_MS = { least: 2, most: 200, idle: 1000 };

/** Releases one fair stream's parked jobs in turns, a little ahead of its pool. */
export class FairTurns {
  private readonly supervisor: Supervisor;
  private readonly stream: string;
  private readonly news = new Wakeup();
  private hasNews = false;
  private lookMs = LOOKS_MS.least;
  /** A release waits for any other move, and the pool must have enough for that long. */
  private releaseMs = 0;
  private pace = { delivered: Infinity, at: 0, jobsAMs: 0 };

  constructor(supervisor: Supervisor, stream: string) {
    this.supervisor = supervisor;
    this.stream = stream;
    supervisor.signal.addEventListener('abort', () => this.wake());
  }

  /** Jobs have been parked. */
  wake(): void {
    this.hasNews = true;
    this.news.wake();
  }

  async pass(): Promise<void> {
    this.hasNews = false;
    const released = await this.release();
    this.lookMs =
      released === undefined ? LOOKS_MS.idle : released > 0 ? LOOKS_MS.least : Math.min(this.lookMs * 2, LOOKS_MS.most);
    if (!this.hasNews && !released) await this.news.waitAtMost(this.lookMs);
  }

  /** Undefined when no job is parked. */
  private async release(): Promise<number | undefined> {
    const { supervisor, stream } = this;
    const { broker, records } = supervisor;
    const { rules, streams } = supervisor.farm();
    if (!streams[stream]) return undefined;
    const { state } = await leaderInfo(broker, broker.names.tierStream(stream), broker.names.jobs(stream, '*'));
    // A lower priority gets no turn while a higher one has any to come.
    const priority = PRIORITIES.find((each) => state.subjects?.[broker.names.jobs(stream, `turn-${each}`)]);
    if (!priority) return undefined;
    const consumers = await poolConsumers(broker, stream);
    const ready = consumers.find((consumer) => consumer.priority === priority)?.num_pending ?? 0;
    const ahead = streams[stream].fairBy === undefined ? ready + AHEAD.most : this.aheadFor(consumers);
    if (ready > ahead / 2) return 0;
    const began = performance.now();
    await records.catchUp();
    const next = await records.index.call('takeTurns', stream, `turn-${priority}`, ahead - ready);
    const released = await moveRecords(supervisor, stream, next, (job, message) =>
      shelvingStep('turn', job, message, rules),
    );
    this.releaseMs = performance.now() - began;
    return released.length;
  }

  private aheadFor(consumers: PoolConsumer[]): number {
    const [delivered, at, pace] = [
      consumers.reduce((sum, consumer) => sum + consumer.delivered.consumer_seq, 0),
      performance.now(),
      this.pace,
    ];
    // What it took long ago counts for less and less.
    const recent =
      pace.jobsAMs * Math.exp((pace.at - at) / AHEAD.ms) +
      Math.max(0, delivered - pace.delivered) / Math.max(AHEAD.ms, at - pace.at);
    this.pace = { delivered, at, jobsAMs: recent };
    return Math.min(AHEAD.most, Math.round(AHEAD.jobs + recent * Math.max(AHEAD.ms, this.releaseMs * 3)));
  }
}
