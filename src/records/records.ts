import { join } from 'node:path';
import type { Broker } from '../farm/broker.ts';
import { type Checkpoint, readCheckpoint } from '../farm/checkpoint.ts';
import type { Outgoing } from '../farm/envelope.ts';
import { repeat } from '../farm/repeat.ts';
import { unroutedJobs } from '../farm/unrouted.ts';
import type { Log } from '../job/log.ts';
import type { StoredMessage } from '../job/message.ts';
import type { JobRecord } from '../job/record.ts';
import type { StreamInfo } from '../nats/client.ts';
import { explained, isStorageFull } from '../nats/errors.ts';
import { getMessage, leaderInfo, scan } from '../nats/stored.ts';
import { coalesced, sleep, Turns, Wakeup } from '../system/async.ts';
import { AckFolder } from './ack-folder.ts';
import { FactReader } from './fact-reader.ts';
import { IndexClient } from './index-client.ts';
import type { Cursor } from './job-index.ts';
import { withUnrouted } from './unrouted-records.ts';
import { Watchers } from './watchers.ts';
import type { Writer } from './writer.ts';

export interface RecordsParts {
  broker: Broker;
  writer: Writer;
  log: Log;
  cacheDirectory: string;
  signal: AbortSignal;
  checkpoint(): Checkpoint | undefined;
}

/** While events come faster than this, the index leaves the processor to the jobs, unless someone asks. */
const BURST = { bytesASecond: 250_000, measuredOverMs: 200, restsAtMostMs: 30_000, keptLevelMs: 2000 };
const FOLD_BYTES = 256 * 1024;
const BETWEEN_BELLS_MS = 10;

/** The lead's index, and what keeps it level with the events. */
export class Records {
  readonly index: IndexClient;
  readonly acks: AckFolder;
  readonly facts: FactReader;
  /** Resolves once the index has everything that was stored before the call. */
  readonly catchUp = coalesced(() => this.turns.take(() => this.read(true)));
  private readonly parts: RecordsParts;
  private readonly turns = new Turns();
  readonly watchers = new Watchers(() => this.bell.wake());
  /** Every job that this covers is in the index as it is. */
  levelCheckpoint: Checkpoint | undefined;
  private readonly bell = new Wakeup();
  private verified: Cursor | undefined;
  private firstSeq = 0;
  private pace = { at: performance.now(), bytes: Infinity, isBurst: false };
  private levelAt = performance.now();
  private askedAt = -Infinity;

  constructor(parts: RecordsParts) {
    this.parts = parts;
    this.index = new IndexClient(join(parts.cacheDirectory, 'index'), parts.broker.names.namespace, parts.log);
    this.facts = new FactReader(parts.broker, this.index);
    this.acks = new AckFolder(parts, this.index);
  }

  /** Catches up unless there is a burst, and says whether it did. */
  freshen(): Promise<boolean> {
    return this.turns.take(() => this.read(false));
  }

  /** Runs `task` on an index that is level at its start and does not change until its end. Not during a burst. */
  frozen<Result>(task: () => Promise<Result>): Promise<Result | undefined> {
    return this.turns.take(async () => ((await this.read(false)) ? task() : undefined));
  }

  /** While anyone waits for a job, each event is folded as it comes, unless there is a burst. */
  async follow(): Promise<void> {
    const { broker, signal, log } = this.parts;
    const { bell } = this;
    let hasRung = false;
    const ring = (): void => {
      if (this.watchers.isEmpty) return;
      hasRung = true;
      bell.wake();
    };
    const subscription = broker.nc.subscribe(broker.names.record('>'), { callback: ring });
    signal.addEventListener('abort', () => bell.wake());
    await repeat({ what: 'index the jobs', everyMs: BETWEEN_BELLS_MS, signal, log, broker }, async () => {
      if (!hasRung) await bell.waitAtMost(this.watchers.isEmpty ? 3000 : 250);
      hasRung = false;
      if (signal.aborted || this.watchers.isEmpty) return;
      if (!(await this.freshen())) await sleep(BURST.measuredOverMs, signal);
    });
    subscription.unsubscribe();
  }

  /** Each id's jobs, newest first, those that are not routed yet included. */
  async find(ids: string[], most?: number): Promise<JobRecord[][]> {
    // The checkpoint comes first: a job that it covers is then in the index.
    const checkpoint = this.parts.checkpoint() ?? (await readCheckpoint(this.parts.broker));
    const wanted = new Set(ids.map((id) => id.normalize()));
    const unrouted: Outgoing[] = [];
    for await (const jobs of unroutedJobs(this.parts.broker, checkpoint))
      unrouted.push(...jobs.filter(({ jobId }) => wanted.has(jobId.normalize())));
    await this.catchUp();
    return withUnrouted(ids, await this.index.call('withIds', ids, most), unrouted);
  }

  private async read(isUrgent: boolean): Promise<boolean> {
    const { broker, writer } = this.parts;
    await writer.confirmLead();
    const [tails, checkpoint] = [writer.tails(), this.parts.checkpoint()];
    // On a full store the lead's own events wait, and what is stored is still worth an answer.
    const isFlushed = await writer.events.flush().then(
      () => true,
      (error: unknown) => (isStorageFull(error) ? false : Promise.reject(explained(error))),
    );
    const acks = await leaderInfo(broker, broker.names.acks, '$JS.>');
    if (!(await this.foldEvents(isUrgent))) return false;
    if (isFlushed && (await this.acks.record(acks, tails))) {
      await writer.events.flush();
      await this.foldEvents(true);
    }
    this.levelAt = performance.now();
    if (isUrgent) this.askedAt = this.levelAt;
    if (isFlushed) this.levelCheckpoint = checkpoint;
    return isFlushed;
  }

  private async foldEvents(isUrgent: boolean): Promise<boolean> {
    const { broker, signal } = this.parts;
    const folded = this.watchers.folding();
    const info = await leaderInfo(broker, broker.names.events);
    if (this.isResting(info) && !isUrgent) return false;
    const { seq } = await this.validCursor(info);
    for await (const page of scan(broker, broker.names.events, { from: seq + 1, to: info.state.last_seq })) {
      for (const part of partsOf(page)) {
        signal.throwIfAborted();
        const settled = await this.index.call('fold', info.created, part);
        if (!this.watchers.isEmpty) for (const job of settled) this.watchers.wake(job);
        const isDue = performance.now() - this.pace.at > BURST.measuredOverMs;
        if (!isUrgent && isDue && this.isResting(await leaderInfo(broker, broker.names.events))) return false;
      }
    }
    folded();
    const firstSeq = info.state.first_seq;
    if (firstSeq !== this.firstSeq) await this.index.call('forgetBefore', (this.firstSeq = firstSeq));
    return true;
  }

  private isResting({ state: { bytes } }: StreamInfo): boolean {
    const [now, { pace }] = [performance.now(), this];
    if (now - pace.at > BURST.measuredOverMs || pace.bytes === Infinity)
      this.pace = { at: now, bytes, isBurst: (bytes - pace.bytes) / (now - pace.at) > BURST.bytesASecond / 1000 };
    // Moves keep the index level anyway, and their own events must not keep the lead from its checks.
    return this.pace.isBurst && now - this.askedAt > BURST.keptLevelMs && now - this.levelAt < BURST.restsAtMostMs;
  }

  /** An index is cleared if it is another farm's, if events that it lacks are trimmed, or if the stream has lost some. */
  private async validCursor({ created, state }: StreamInfo): Promise<Cursor> {
    const { broker } = this.parts;
    const cursor = await this.index.call('cursor');
    const isInRange = cursor.created === created && cursor.seq >= state.first_seq - 1 && cursor.seq <= state.last_seq;
    const isKnown = this.verified?.seq === cursor.seq && broker.uptimeMs > 10_000;
    const message =
      isInRange && !isKnown ? await getMessage(broker, broker.names.events, { seq: cursor.seq }) : undefined;
    if (cursor.seq === 0 || (isInRange && (message?.time ?? cursor.time) === cursor.time))
      return (this.verified = cursor);
    await this.index.call('clear');
    return this.index.call('cursor');
  }
}

/** A few messages at a time, each with bytes of its own: a view would take its whole buffer to the thread. */
function* partsOf(page: StoredMessage[]): Generator<Omit<StoredMessage, 'header'>[]> {
  let [part, bytes]: [Omit<StoredMessage, 'header'>[], number] = [[], 0];
  for (const { subject, seq, time, body } of page) {
    part.push({ subject, seq, time, body: new Uint8Array(body) });
    if ((bytes += body.length) < FOLD_BYTES) continue;
    yield part;
    [part, bytes] = [[], 0];
  }
  if (part.length > 0) yield part;
}
