import { setImmediate as nextTurn } from 'node:timers/promises';
import { type Checkpoint, CHECKPOINT_KEY, readCheckpoint } from '../farm/checkpoint.ts';
import { repeat } from '../farm/repeat.ts';
import { messageOf } from '../job/errors.ts';
import { explained } from '../nats/errors.ts';
import { TailRemoved } from '../nats/tail.ts';
import { sleep, Wakeup } from '../system/async.ts';
import { Forwarder, type ForwarderParts } from './forwarder.ts';
import { resumePoint } from './resume.ts';

const CHECKPOINT_MS = 50;
const IDLE_CHECKPOINT_MS = 3000;
const UNRECORDED_MS = 10_000;
/** Several routers may settle one activation. More removals than that are a fault. */
const REMOVALS = { inARow: 5, apartMs: 500 };

/** Routing for one term as the lead: forwarders one after another, and the record of how far they came. */
export class Routing {
  reading = false;
  private forwarder: Forwarder | undefined;
  private readonly moved = new Wakeup();
  private recorded = { text: '', revision: 0 };
  private unrecordedSince: { at: number; error: unknown } | undefined;
  private readonly parts: ForwarderParts;
  private readonly inherited: Checkpoint | undefined;

  /** `inherited` is this router's checkpoint in an earlier term. It serves only if the record is gone. */
  constructor(parts: ForwarderParts, inherited: Checkpoint | undefined) {
    this.parts = parts;
    this.inherited = inherited;
  }

  checkpoint(): Checkpoint | undefined {
    return this.forwarder?.checkpoint();
  }

  /** Why no checkpoint can be stored, once that has outlasted an election. */
  unrecorded(): string | undefined {
    const since = this.unrecordedSince;
    return since && performance.now() - since.at > UNRECORDED_MS
      ? `The router cannot store its records: ${messageOf(explained(since.error))}`
      : undefined;
  }

  /** Whether the store has gone back behind the last checkpoint, as after a restore. */
  async isAheadOfStore(): Promise<boolean> {
    const known = this.recorded.revision;
    const { revision } = await this.parts.broker.state.get(CHECKPOINT_KEY);
    return revision > 0 && revision < known;
  }

  discount(stream: string, incomingSeq: number): void {
    this.forwarder?.discount(stream, incomingSeq);
  }

  refusals(): Map<string, string> {
    return this.forwarder?.refusals() ?? new Map<string, string>();
  }

  async run(signal: AbortSignal): Promise<void> {
    const { log, broker } = this.parts;
    signal.addEventListener('abort', () => this.moved.wake());
    await Promise.all([
      repeat({ what: 'route', everyMs: 100, signal, log, broker }, () => this.forward(signal)),
      repeat({ what: 'record the checkpoint', everyMs: 0, signal, log }, async () => {
        await sleep(CHECKPOINT_MS, signal);
        const at = this.unrecordedSince?.at ?? performance.now();
        const hadNews = await this.record().catch((error: unknown) => {
          this.unrecordedSince = { at, error };
          throw error;
        });
        this.unrecordedSince = undefined;
        if (!hadNews && !signal.aborted) await this.moved.waitAtMost(IDLE_CHECKPOINT_MS);
      }),
    ]);
    // If this is lost, the next lead finds out what was written since the last.
    await this.record().catch(() => {});
  }

  /** An activation may remove the tail, which is no failure: the next forwarder starts at once. */
  private async forward(signal: AbortSignal): Promise<void> {
    try {
      for (let inARow = 0; !signal.aborted;) {
        const began = performance.now();
        await this.runForwarder(signal).catch((error: unknown) => {
          inARow = performance.now() - began < REMOVALS.apartMs ? inARow + 1 : 0;
          if (!(error instanceof TailRemoved) || inARow > REMOVALS.inARow) throw error;
        });
      }
    } catch (error) {
      this.parts.onRefusal();
      throw error;
    } finally {
      this.reading = false;
    }
  }

  private async runForwarder(signal: AbortSignal): Promise<void> {
    const { broker, log, term } = this.parts;
    await term.confirm();
    const saved = this.checkpoint() ?? (await readCheckpoint(broker)) ?? this.inherited;
    const start = await resumePoint(broker, saved, log);
    const onRouted: ForwarderParts['onRouted'] = (stream, jobs) => {
      this.parts.onRouted(stream, jobs);
      this.moved.wake();
    };
    this.forwarder = new Forwarder({ ...this.parts, onRouted }, start);
    this.recorded.text = '';
    await this.forwarder.run(signal, () => (this.reading = true));
  }

  /** Compare-and-set, so that a former lead that wakes up cannot set the record back. False when there is nothing to record. */
  private async record(): Promise<boolean> {
    const { term, broker, writer } = this.parts;
    // A lane learns of a write a few microtasks after its destination, and the checkpoint must agree with the tails.
    await nextTurn();
    const current = (): Checkpoint | undefined =>
      this.forwarder && { ...this.forwarder.checkpoint(), tails: writer.tails() };
    const checkpoint = current();
    const text = JSON.stringify(checkpoint);
    if (!checkpoint || !broker.connected) return false;
    const isRecorded =
      text === this.recorded.text && (await broker.state.get(CHECKPOINT_KEY)).revision === this.recorded.revision;
    if (isRecorded) return JSON.stringify(current()) !== text;
    await term.confirm();
    await writer.events.flush(checkpoint);
    let revision = await broker.state.put(CHECKPOINT_KEY, checkpoint, { expect: this.recorded.revision });
    if (revision === undefined) {
      const expect = (await broker.state.get(CHECKPOINT_KEY)).revision;
      if ((await broker.revisions.head())?.lead?.term !== term.id) return false;
      revision = await broker.state.put(CHECKPOINT_KEY, checkpoint, { expect });
    }
    if (revision !== undefined) this.recorded = { text, revision };
    return true;
  }
}
