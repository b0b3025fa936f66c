import type { Priority } from '../job/priority.ts';
import { asFraction } from '../job/record.ts';
import type { JobRef } from '../records/claims.ts';

/** A delivered job, without its bytes. */
export interface Held {
  job: JobRef;
  /** Where its acks go. */
  reply: string;
  startedAt: number;
}

const [EMPTY, STARTED, ADOPTED] = [0, 1, 2];
const [ROUSED, DOZING] = [0, 1];
const TEXT_BYTES = 4096;
/** Each slot has two of each kind of number, at `2 * slot` plus these. */
const WORD = { state: 0, textBytes: 1 };
const DOUBLE = { startedAt: 0, seq: 1 };

/** Views of shared buffers, which stay shared when they are sent to a thread. */
export interface SlotMemory {
  words: Int32Array;
  doubles: Float64Array;
  texts: Uint8Array;
  /** Each slot's progress. Negative while its job has told none. */
  progress: Float32Array;
  /** One word, on which the keeper dozes while there is no job. */
  keeper: Int32Array;
}

/**
 * Memory that the worker shares with its keeper thread. Starting a job only writes here, so a short job costs no
 * message between threads, and the keeper still finds a long one whose handler blocks the event loop.
 */
export class SlotTable {
  readonly size: number;
  private readonly texts: Buffer;
  readonly memory: SlotMemory;

  constructor(memory: SlotMemory) {
    this.memory = memory;
    this.size = memory.words.length / 2;
    this.texts = Buffer.from(memory.texts.buffer);
  }

  static withSlots(slots: number): SlotTable {
    return new SlotTable({
      words: new Int32Array(new SharedArrayBuffer(slots * 2 * Int32Array.BYTES_PER_ELEMENT)),
      doubles: new Float64Array(new SharedArrayBuffer(slots * 2 * Float64Array.BYTES_PER_ELEMENT)),
      texts: new Uint8Array(new SharedArrayBuffer(slots * TEXT_BYTES)),
      progress: new Float32Array(new SharedArrayBuffer(slots * Float32Array.BYTES_PER_ELEMENT)).fill(-1),
      keeper: new Int32Array(new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT)),
    });
  }

  /** For a job at its very first attempt. */
  start(slot: number, { job, reply, startedAt }: Held): void {
    const { words, doubles } = this.memory;
    const text = `${reply} ${job.stream} ${job.priority} ${job.time} ${job.ticket} ${job.id}`;
    words[2 * slot + WORD.textBytes] = this.texts.write(text, slot * TEXT_BYTES, TEXT_BYTES);
    doubles[2 * slot + DOUBLE.startedAt] = startedAt;
    doubles[2 * slot + DOUBLE.seq] = job.seq;
    Atomics.store(words, 2 * slot + WORD.state, STARTED);
    this.rouse();
  }

  /** Empties the slot. False when the keeper has adopted the job, and must be told how it ended. */
  withdraw(slot: number): boolean {
    return Atomics.compareExchange(this.memory.words, 2 * slot + WORD.state, STARTED, EMPTY) === STARTED;
  }

  /** Takes over the slot's job, if it started before `before` and has not been taken over yet. */
  adopt(slot: number, before: number): Held | undefined {
    const { words, doubles } = this.memory;
    if ((doubles[2 * slot + DOUBLE.startedAt] ?? 0) > before) return undefined;
    if (Atomics.compareExchange(words, 2 * slot + WORD.state, STARTED, ADOPTED) !== STARTED) return undefined;
    const at = slot * TEXT_BYTES;
    const text = this.texts.toString('utf8', at, at + (words[2 * slot + WORD.textBytes] ?? 0));
    const [reply = '', stream = '', priority, time = '', ticket = '', ...id] = text.split(' ');
    const seq = doubles[2 * slot + DOUBLE.seq] ?? 0;
    const job = { stream, seq, time, id: id.join(' '), ticket, priority: priority as Priority, earlierAttempts: 0 };
    return { job, reply, startedAt: doubles[2 * slot + DOUBLE.startedAt] ?? 0 };
  }

  setProgress(slot: number, fraction: number | undefined): void {
    this.memory.progress[slot] = fraction ?? -1;
  }

  progressOf(slot: number): number | undefined {
    const fraction = this.memory.progress[slot] ?? -1;
    return fraction < 0 ? undefined : asFraction(fraction);
  }

  /** Ends `untilRoused`, in any thread. */
  rouse(): void {
    if (Atomics.exchange(this.memory.keeper, 0, ROUSED) === DOZING) Atomics.notify(this.memory.keeper, 0);
  }

  /** Resolves at once if a job is waiting to be adopted. */
  async untilRoused(): Promise<void> {
    const { words, keeper } = this.memory;
    Atomics.store(keeper, 0, DOZING);
    for (let slot = 0; slot < this.size; slot++) if (Atomics.load(words, 2 * slot + WORD.state) === STARTED) return;
    await Atomics.waitAsync(keeper, 0, DOZING).value;
  }
}
