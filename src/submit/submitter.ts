import { type Broker, connectBroker } from '../broker/connect.ts';
import { explained } from '../broker/errors.ts';
import type { BrokerOptions } from '../broker/options.ts';
import type { PoolState } from '../broker/pool.ts';
import { Recent } from '../broker/recent.ts';
import { Revisions } from '../broker/revisions.ts';
import { getMessage } from '../broker/stored.ts';
import { FarmError } from '../job/errors.ts';
import { stampOf } from '../job/message.ts';
import { count } from '../job/text.ts';
import type { Rules } from '../rules/decide.ts';
import { ConfirmedPublisher, type Stored } from './confirmed.ts';
import {
  draftJob,
  headerLinesFor,
  type JobInput,
  JobRefusedError,
  type Placement,
  type SubmitOptions,
} from './draft.ts';
import { type JobEnd, waitForEnds, type WaitOptions } from './wait.ts';

/** The broker has stored the job. */
export interface Receipt extends Placement, Stored {
  /** Live workers and waiting jobs of its stream. Undefined when no router answers. */
  workers: number | undefined;
  waiting: number | undefined;
  /** Why the job will not start soon, if that is known. */
  warning: string | undefined;
}

export interface Submitter {
  /** Checks the job against the active rules and stores it. Rejects with a `JobRefusedError` if they refuse it. */
  submit(job: JobInput, options?: SubmitOptions): Promise<Receipt>;
  /** Submits jobs in order. One that is refused or not confirmed has an error in its place. */
  submitAll(jobs: Iterable<JobInput>, options?: SubmitOptions): Promise<(Receipt | Error)[]>;
  /** Where the job would go. Sends nothing. */
  check(job: JobInput, options?: SubmitOptions): Promise<Placement>;
  /** Follows jobs to their ends, and gives those in the same order. An error of `submitAll` ends as `not-submitted`. */
  wait(receipts: readonly (Pick<Receipt, 'id' | 'seq'> | Error)[], options?: WaitOptions): Promise<JobEnd[]>;
  /** Waits for the jobs under way to be confirmed, and disconnects. */
  close(): Promise<void>;
}

/** A steady flow of jobs never waits for the rules or a pool's figures, but a job after a lull does. */
const AGE_MS = { fresh: 500, usable: 2000, rulesThatRefuse: 100 };
/** Jobs read ahead of their confirmations by `submitAll`. */
const CHUNK = 256;

function warningOf(stream: string, pool: PoolState | undefined): string | undefined {
  if (!pool) return `accepted for ${stream}, but no router answers`;
  if (pool.workers > 0 && !pool.paused) return undefined;
  return `accepted for ${stream}: ${pool.paused ? 'paused' : count(pool.workers, 'worker')}, ${pool.waiting} waiting`;
}

export class FarmSubmitter implements Submitter {
  private readonly publisher: ConfirmedPublisher;
  private readonly rules: Recent<Rules>;
  private readonly pools = new Map<string, Recent<PoolState | undefined>>();
  private underWay = 0;
  private onIdle: (() => void) | undefined;

  constructor(private readonly broker: Broker) {
    const revisions = new Revisions(broker);
    let known: Rules | undefined;
    this.publisher = new ConfirmedPublisher(broker);
    this.rules = new Recent(async () => {
      try {
        return (known = (await revisions.active()).rules);
      } catch (error) {
        // The router has the last word anyway, so an outage need not hold up the desk.
        if (known) return known;
        throw explained(error);
      }
    });
  }

  async ready(): Promise<void> {
    await this.rules.get(0);
  }

  async check(input: JobInput, options: SubmitOptions = {}): Promise<Placement> {
    return (await this.draft(input, options)).placement;
  }

  async submit(input: JobInput, options: SubmitOptions = {}): Promise<Receipt> {
    this.underWay++;
    try {
      const { job, placement } = await this.draft(input, options);
      // Asked before the job is sent, so that the count is sure not to hold it yet.
      const pool = await this.poolOf(placement.stream).get(AGE_MS.fresh, AGE_MS.usable);
      const { seq, duplicate } = await this.publisher.publish(job);
      if (pool && !duplicate) pool.waiting++;
      const { stream, route, priority } = placement;
      const id = placement.id || (await this.generatedId(seq));
      return {
        id,
        stream,
        route,
        priority,
        seq,
        duplicate,
        workers: pool?.workers,
        waiting: pool?.waiting,
        warning: duplicate ? undefined : warningOf(stream, pool),
      };
    } finally {
      if (--this.underWay === 0) this.onIdle?.();
    }
  }

  async submitAll(inputs: Iterable<JobInput>, options?: SubmitOptions): Promise<(Receipt | Error)[]> {
    const results: Promise<Receipt | Error>[] = [];
    for (const input of inputs) {
      results.push(this.submit(input, options).catch(explained));
      if (results.length % CHUNK === 0) await results.at(-CHUNK);
    }
    return Promise.all(results);
  }

  wait(receipts: readonly (Pick<Receipt, 'id' | 'seq'> | Error)[], options: WaitOptions = {}): Promise<JobEnd[]> {
    return waitForEnds(this.broker, receipts, options);
  }

  async close(): Promise<void> {
    if (this.underWay > 0) await new Promise<void>((resolve) => (this.onIdle = resolve));
    this.publisher.failAll(new FarmError('The submitter is closed.'));
    await this.broker.close();
  }

  private async draft(input: JobInput, options: SubmitOptions): Promise<Exclude<ReturnType<typeof draftJob>, Error>> {
    const draftBy = (rules: Rules) =>
      draftJob(input, headerLinesFor(options, rules), options.again ?? false, rules, this.broker);
    let drafted = draftBy(await this.rules.get(AGE_MS.fresh, AGE_MS.usable));
    if (drafted instanceof JobRefusedError) drafted = draftBy(await this.rules.get(AGE_MS.rulesThatRefuse));
    if (drafted instanceof JobRefusedError) throw drafted;
    return drafted;
  }

  private poolOf(stream: string): Recent<PoolState | undefined> {
    let pool = this.pools.get(stream);
    if (!pool)
      this.pools.set(
        stream,
        (pool = new Recent(() => this.broker.ask<PoolState>(this.broker.names.ask('pool'), { stream }, 1000))),
      );
    return pool;
  }

  /** Only on a farm whose `id` is not read from `Nats-Msg-Id`, for a job with no id of its own. */
  private async generatedId(seq: number): Promise<string> {
    const stored = await getMessage(this.broker, this.broker.names.incoming, { seq });
    return stored ? stampOf(stored) : '';
  }
}

/** Connects to a farm. It fails if the broker cannot be reached or no router has ever run there. */
export async function createSubmitter(options: BrokerOptions = {}): Promise<Submitter> {
  const submitter = new FarmSubmitter(await connectBroker(options, 'submitter'));
  await submitter.ready().catch(async (error: unknown) => {
    await submitter.close();
    throw error;
  });
  return submitter;
}
