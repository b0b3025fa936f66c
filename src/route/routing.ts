import { repeat } from '../broker/repeat.ts';
import { type Progress, PROGRESS_KEY, readProgress } from '../broker/progress.ts';
import { TailRemoved } from '../broker/tail.ts';
import { sleep, Wakeup } from '../system/async.ts';
import { Forwarder, type ForwarderParts } from './forwarder.ts';
import { resumePoint } from './resume.ts';

const CHECKPOINT_MS = 50;
const IDLE_CHECKPOINT_MS = 3000;
/** Several routers may settle one activation. More removals than that are a fault. */
const REMOVALS = { inARow: 5, apartMs: 500 };

/** Routing for one term as the lead: forwarders one after another, and the record of how far they came. */
export class Routing {
  reading = false;
  private forwarder: Forwarder | undefined;
  private readonly moved = new Wakeup();
  private recorded = { text: '', revision: 0 };
  private readonly parts: ForwarderParts;
  private readonly inherited: Progress | undefined;

  /** `inherited` is this router's progress in an earlier term. It serves only if the record is gone. */
  constructor(parts: ForwarderParts, inherited: Progress | undefined) {
    this.parts = parts;
    this.inherited = inherited;
  }

  progress(): Progress | undefined {
    return this.forwarder?.progress();
  }

  refusals(): Map<string, string> {
    return this.forwarder?.refusals() ?? new Map<string, string>();
  }

  async run(signal: AbortSignal): Promise<void> {
    const { log, broker, writer } = this.parts;
    signal.addEventListener('abort', () => this.moved.wake());
    await Promise.all([
      repeat({ what: 'route', everyMs: 100, signal, log, broker }, () => this.forward(signal)),
      repeat({ what: 'write the ledger', everyMs: 1000, signal, log }, () => writer.ledger.flush()),
      repeat({ what: 'record progress', everyMs: 0, signal, log }, async () => {
        await sleep(CHECKPOINT_MS, signal);
        if (!(await this.checkpoint()) && !signal.aborted) await this.moved.waitAtMost(IDLE_CHECKPOINT_MS);
      }),
    ]);
    await Promise.allSettled([this.checkpoint(), writer.ledger.flush()]);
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
    const { broker, revisions, log } = this.parts;
    const saved = this.progress() ?? (await readProgress(revisions.bucket)) ?? this.inherited;
    const start = await resumePoint(broker, revisions, saved, log);
    const onRouted: ForwarderParts['onRouted'] = (stream, jobs) => {
      this.parts.onRouted(stream, jobs);
      this.moved.wake();
    };
    this.forwarder = new Forwarder({ ...this.parts, onRouted }, start);
    this.recorded.text = '';
    await this.forwarder.run(signal, () => (this.reading = true));
  }

  /** Compare-and-set, so that a former lead that wakes up cannot set the record back. False when there is nothing to record. */
  private async checkpoint(): Promise<boolean> {
    const { revisions, term, broker } = this.parts;
    const progress = this.progress();
    const text = JSON.stringify(progress);
    if (!progress || !broker.connected) return false;
    const isRecorded =
      text === this.recorded.text && (await revisions.bucket.get(PROGRESS_KEY)).revision === this.recorded.revision;
    if (isRecorded) return JSON.stringify(this.progress()) !== text;
    let revision = await revisions.bucket.put(PROGRESS_KEY, progress, { expect: this.recorded.revision });
    if (revision === undefined) {
      const expect = (await revisions.bucket.get(PROGRESS_KEY)).revision;
      if ((await revisions.head())?.lead?.term !== term) return false;
      revision = await revisions.bucket.put(PROGRESS_KEY, progress, { expect });
    }
    if (revision !== undefined) this.recorded = { text, revision };
    return true;
  }
}
