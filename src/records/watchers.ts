import type { JobEvent } from '../job/events.ts';
import { incomingSeqOf } from '../job/message.ts';

/** Who waits for the end of which job, by its sequence in the incoming stream. */
export class Watchers {
  private readonly bySeq = new Map<number, Set<() => void>>();
  /** The jobs whose workers have announced an end that the index may not have yet. */
  private readonly heard = new Set<number>();
  private readonly onFirst: () => void;

  constructor(onFirst: () => void) {
    this.onFirst = onFirst;
  }

  get isEmpty(): boolean {
    return this.bySeq.size === 0;
  }

  /** From the call on. `hasNews` says whether one of these may have ended within `ms`. */
  watch(seqs: number[], ms: number): Disposable & { hasNews: Promise<boolean> } {
    const { bySeq } = this;
    const { promise: hasNews, resolve } = Promise.withResolvers<boolean>();
    const timer = setTimeout(() => resolve(false), ms);
    const wake = (): void => resolve(true);
    if (this.isEmpty) this.onFirst();
    if (seqs.some((seq) => this.heard.has(seq))) wake();
    for (const seq of seqs) bySeq.getOrInsertComputed(seq, () => new Set()).add(wake);
    const stop = (): void => {
      clearTimeout(timer);
      for (const seq of seqs) if (bySeq.get(seq)?.delete(wake) && bySeq.get(seq)?.size === 0) bySeq.delete(seq);
    };
    return { hasNews, [Symbol.dispose]: stop };
  }

  wake(seq: number): void {
    this.bySeq.get(seq)?.forEach((wake) => wake());
  }

  /** During a burst the index rests, and this is how a waiter still learns of its job at once. */
  hear({ ticket, outcome }: Partial<JobEvent>): void {
    if (outcome === 'retry' || typeof ticket !== 'string') return;
    this.heard.add(incomingSeqOf(ticket));
    this.wake(incomingSeqOf(ticket));
  }

  /** Call it as a fold begins, and what it returns once that has come to its end. */
  folding(): () => void {
    const { heard } = this;
    const { size } = heard;
    return () =>
      heard
        .values()
        .take(size)
        .forEach((seq) => heard.delete(seq));
  }
}
