import type { JobRef } from '../broker/runs.ts';

/** A delivered job, without its bytes. */
export interface Held {
  job: JobRef;
  /** Where its acks go. */
  reply: string;
  startedAt: number;
}

const [EMPTY, STARTED, ADOPTED] = [0, 1, 2];
/** A slot's header is its state and the length of its text (int32 each), then its start time (float64). */
const HEADER_BYTES = 16;
const SLOT_BYTES = 4096;

/**
 * Memory that the worker shares with its keeper thread. Starting a job only writes here, so a short job costs no
 * message between threads, and the keeper still finds a long one whose handler blocks the event loop.
 */
export class SlotTable {
  private readonly words: Int32Array;
  private readonly times: Float64Array;
  private readonly bytes: Buffer;

  constructor(readonly memory: SharedArrayBuffer) {
    this.words = new Int32Array(memory);
    this.times = new Float64Array(memory);
    this.bytes = Buffer.from(memory);
  }

  static withSlots(slots: number): SlotTable {
    return new SlotTable(new SharedArrayBuffer(slots * SLOT_BYTES));
  }

  get size(): number {
    return this.memory.byteLength / SLOT_BYTES;
  }

  start(slot: number, held: Held): void {
    const at = slot * SLOT_BYTES;
    this.words[at / 4 + 1] = this.bytes.write(JSON.stringify(held), at + HEADER_BYTES, SLOT_BYTES - HEADER_BYTES);
    this.times[at / 8 + 1] = held.startedAt;
    Atomics.store(this.words, at / 4, STARTED);
  }

  /** Empties the slot. False when the keeper has adopted the job, and must be told how it ended. */
  withdraw(slot: number): boolean {
    return Atomics.compareExchange(this.words, (slot * SLOT_BYTES) / 4, STARTED, EMPTY) === STARTED;
  }

  /** Takes over the slot's job, if it started before `time` and has not been taken over yet. */
  adopt(slot: number, time: number): Held | undefined {
    const at = slot * SLOT_BYTES;
    if ((this.times[at / 8 + 1] ?? 0) > time) return undefined;
    if (Atomics.compareExchange(this.words, at / 4, STARTED, ADOPTED) !== STARTED) return undefined;
    const end = at + HEADER_BYTES + (this.words[at / 4 + 1] ?? 0);
    return JSON.parse(this.bytes.toString('utf8', at + HEADER_BYTES, end)) as Held;
  }
}
