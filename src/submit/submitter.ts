import { type Broker, connectBroker } from '../farm/broker.ts';
import { NewerLayoutError } from '../farm/layout.ts';
import type { PoolState } from '../farm/pool.ts';
import { FarmError } from '../job/errors.ts';
import { stampOf } from '../job/message.ts';
import { explained } from '../nats/errors.ts';
import { BROKER_OPTIONS, type BrokerOptions } from '../nats/options.ts';
import { getMessage } from '../nats/stored.ts';
import type { Submission } from '../records/questions.ts';
import type { Rules } from '../rules/decide.ts';
import { Wakeup } from '../system/async.ts';
import { Recent } from '../system/recent.ts';
import { checkOptionNames } from '../text/suggest.ts';
import { chunksOf } from './chunks.ts';
import { ConfirmedPublisher } from './confirmed.ts';
import {
  bodyOf,
  type Draft,
  Drafter,
  type JobInput,
  JobRefusedError,
  type Placement,
  type SubmitOptions,
} from './draft.ts';
import { type Batch, Duplicates, type Kept } from './duplicates.ts';
import { type Receipt, ReceiptWriter } from './receipt.ts';
import { type JobEnd, waitForEnds, type WaitOptions } from './wait.ts';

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
const RULES_AGE_MS = { fresh: 100, usable: 250 };
const POOL_AGE_MS = { fresh: 500, usable: 2000 };
/** Enough to keep the publisher's window full. */
const CHUNKS_IN_FLIGHT = 12;

type ReceiptWriters = Map<string, ReceiptWriter | Error>;

const isDraft = (draft: Draft | Error): draft is Draft => !(draft instanceof Error);

const placementOf = ({ id, stream, route, priority }: Draft): Placement => ({ id, stream, route, priority });

function sole<Result>([result]: (Result | Error)[]): Result {
  if (result instanceof Error) throw result;
  return result as Result;
}

export class FarmSubmitter implements Submitter {
  private readonly publisher: ConfirmedPublisher;
  private readonly duplicates: Duplicates;
  private readonly rules: Recent<Rules>;
  private readonly receiptWriters = new Map<string, Recent<ReceiptWriter>>();
  private readonly idle = new Wakeup();
  private underWay = 0;
  private readonly broker: Broker;

  constructor(broker: Broker) {
    this.broker = broker;
    let known: Rules | undefined;
    this.publisher = new ConfirmedPublisher(broker);
    this.duplicates = new Duplicates(broker, this.publisher);
    this.rules = new Recent(async () => {
      if (known && !broker.connected) return known;
      try {
        return (known = (await broker.revisions.active()).rules);
      } catch (error) {
        // The router has the last word anyway, so an outage need not hold up the desk.
        if (known && !(error instanceof NewerLayoutError)) return known;
        throw explained(error);
      }
    });
  }

  async ready(): Promise<void> {
    await this.rules.get(0);
  }

  async check(input: JobInput, options: SubmitOptions = {}): Promise<Placement> {
    return placementOf(sole(await this.draft([bodyOf(input)], options)));
  }

  async submit(input: JobInput, options?: SubmitOptions): Promise<Receipt> {
    return sole(await this.submitAll([input], options));
  }

  async submitAll(inputs: Iterable<JobInput>, options: SubmitOptions = {}): Promise<(Receipt | Error)[]> {
    const chunks: (Receipt | Error)[][] = [];
    await this.submitEach(inputs, options, (results) => void chunks.push(results));
    return chunks.flat();
  }

  /** Gives the results in order, a few at a time, and keeps none. */
  async submitEach(
    inputs: Iterable<JobInput>,
    options: SubmitOptions,
    onResults: (results: (Receipt | Error)[]) => void | Promise<void>,
  ): Promise<void> {
    const chunks: Promise<(Receipt | Error)[]>[] = [];
    const batch = { hasKey: options.key !== undefined, firstSeq: Infinity };
    this.underWay++;
    try {
      for (const bodies of chunksOf(inputs)) {
        if (chunks.length >= CHUNKS_IN_FLIGHT) await onResults((await chunks.shift()) ?? []);
        const drafts = await this.draft(bodies, options);
        // Asked before the jobs are sent, so that the counts are sure not to hold them yet.
        const writers = await this.writersFor(drafts);
        const hasRepeats =
          !batch.hasKey &&
          !options.again &&
          writers.values().some((writer) => !(writer instanceof Error) && writer.pool?.hasRepeats);
        const open = hasRepeats ? await this.duplicates.openRepeats(drafts.filter(isDraft)) : undefined;
        chunks.push(this.store(drafts, writers, batch, open));
      }
      for (const chunk of chunks) await onResults(await chunk);
    } catch (error) {
      // The caller's iterator threw. What it gave before is still seen through.
      await Promise.allSettled(chunks);
      throw error;
    } finally {
      if (--this.underWay === 0) this.idle.wake();
    }
  }

  /** As `submitEach`, but sends nothing. */
  async checkEach(
    inputs: Iterable<JobInput>,
    options: SubmitOptions,
    onResults: (results: (Placement | Error)[]) => void | Promise<void>,
  ): Promise<void> {
    for (const bodies of chunksOf(inputs))
      await onResults(
        (await this.draft(bodies, options)).map((draft) => (isDraft(draft) ? placementOf(draft) : draft)),
      );
  }

  wait(receipts: readonly (Pick<Receipt, 'id' | 'seq'> | Error)[], options: WaitOptions = {}): Promise<JobEnd[]> {
    return waitForEnds(this.broker, receipts, options);
  }

  async close(): Promise<void> {
    if (this.underWay > 0) await this.idle.wait();
    this.publisher.failAll(new FarmError('The submitter is closed.'));
    await this.broker.close();
  }

  /** A job is refused only by rules that were read just now. */
  private async draft(bodies: (Uint8Array | Error)[], options: SubmitOptions): Promise<(Draft | Error)[]> {
    const draftBy = (rules: Rules): (Draft | Error)[] => {
      const drafter = new Drafter(options, rules, this.broker);
      return bodies.map((body) => (body instanceof Error ? body : drafter.draft(body)));
    };
    try {
      const rules = await this.rules.get(RULES_AGE_MS.fresh, RULES_AGE_MS.usable);
      const drafts = draftBy(rules);
      if (!drafts.some((draft) => draft instanceof JobRefusedError)) return drafts;
      const newest = await this.rules.get(RULES_AGE_MS.fresh);
      return newest === rules ? drafts : draftBy(newest);
    } catch (error) {
      return bodies.map(() => explained(error));
    }
  }

  private async writersFor(drafts: (Draft | Error)[]): Promise<ReceiptWriters> {
    const streams = new Set<string>();
    for (const draft of drafts) if (!(draft instanceof Error)) streams.add(draft.stream);
    const writers: ReceiptWriters = new Map();
    await Promise.all(
      [...streams].map(async (stream) => writers.set(stream, await this.writerFor(stream).catch(explained))),
    );
    return writers;
  }

  private writerFor(stream: string): Promise<ReceiptWriter> {
    const { broker, receiptWriters } = this;
    const askRouter = async (): Promise<ReceiptWriter> =>
      new ReceiptWriter(stream, await broker.ask<PoolState>(broker.names.ask('pool'), { stream }, 1000));
    const writer = receiptWriters.getOrInsertComputed(stream, () => new Recent(askRouter));
    return writer.get(POOL_AGE_MS.fresh, POOL_AGE_MS.usable);
  }

  private async store(
    drafts: (Draft | Error)[],
    writers: ReceiptWriters,
    batch: Batch,
    open?: Map<Draft, Submission>,
  ): Promise<(Receipt | Error)[]> {
    const sent = drafts.filter(
      (draft): draft is Draft =>
        isDraft(draft) && writers.get(draft.stream) instanceof ReceiptWriter && !open?.has(draft),
    );
    const { pool } =
      writers.values().find((writer): writer is ReceiptWriter => !(writer instanceof Error) && !!writer.pool) ?? {};
    this.publisher.syncsEach = pool?.syncsEach ?? this.publisher.syncsEach;
    const stored = await this.duplicates
      .store(sent, batch, pool !== undefined)
      .catch((error: unknown) => sent.map(() => explained(error)));
    let next = 0;
    const results = drafts.map((draft) => {
      if (draft instanceof Error) return draft;
      const [writer, first] = [writers.get(draft.stream) as ReceiptWriter | Error, open?.get(draft)];
      if (writer instanceof Error) return writer;
      const kept = first ? { seq: first.seq, duplicate: true, first } : (stored[next++] as Kept | Error);
      return kept instanceof Error ? kept : writer.receiptFor(draft, kept);
    });
    const lacksId = (result: Receipt | Error): result is Receipt => !(result instanceof Error) && result.id === '';
    if (!results.some(lacksId)) return results;
    return Promise.all(
      results.map(async (result) => (lacksId(result) ? this.withId(result).catch(explained) : result)),
    );
  }

  /** Only on a farm whose `id` is not read from `Nats-Msg-Id`, for a job with no id of its own. */
  private async withId(receipt: Receipt): Promise<Receipt> {
    const stored = await getMessage(this.broker, this.broker.names.incoming, { seq: receipt.seq });
    return { ...receipt, id: stored ? stampOf(stored) : '' };
  }
}

/** Connects to a farm. It fails if the broker cannot be reached or no router has ever run there. */
export async function createSubmitter(options: BrokerOptions = {}): Promise<Submitter> {
  checkOptionNames(options, BROKER_OPTIONS);
  const submitter = new FarmSubmitter(await connectBroker(options, 'submitter'));
  await submitter.ready().catch(async (error: unknown) => {
    await submitter.close();
    throw error;
  });
  return submitter;
}
