import type { JobRef } from '../broker/runs.ts';
import type { Priority } from '../job/priority.ts';

/** A delivered job, without its bytes. */
export interface Held {
  job: JobRef;
  /** Where its acks go. */
  reply: string;
  startedAt: number;
}

const [EMPTY, STARTED, ADOPTED] = [0, 1, 2];
/** A slot's header is its state and the length of its text (int32 each), then its start time and sequence (float64). */
const HEADER_BYTES = 24;
const SLOT_BYTES = 4096;
/** After the slots comes one more word, on which the keeper dozes while there is no job. */
const [ROUSED, DOZING] = [0, 1];

/**
 * Memory that the worker shares with its keeper thread. Starting a job only writes here, so a short job costs no
 * message between threads, and the keeper still finds a long one whose handler blocks the event loop.
 */
export class SlotTable {
  private readonly words: Int32Array;
  private readonly doubles: Float64Array;
  private readonly bytes: Buffer;

  constructor(readonly memory: SharedArrayBuffer) {
    this.words = new Int32Array(memory);
    this.doubles = new Float64Array(memory);
    this.bytes = Buffer.from(memory);
  }

  static withSlots(slots: number): SlotTable {
    return new SlotTable(new SharedArrayBuffer(slots * SLOT_BYTES + 8));
  }

  get size(): number {
    return Math.floor(this.memory.byteLength / SLOT_BYTES);
  }

  /** For a job at its very first attempt. */
  start(slot: number, { job, reply, startedAt }: Held): void {
    const at = slot * SLOT_BYTES;
    const text = `${reply} ${job.stream} ${job.priority} ${job.time} ${job.ticket} ${job.id}`;
    this.words[at / 4 + 1] = this.bytes.write(text, at + HEADER_BYTES, SLOT_BYTES - HEADER_BYTES);
    this.doubles[at / 8 + 1] = startedAt;
    this.doubles[at / 8 + 2] = job.seq;
    Atomics.store(this.words, at / 4, STARTED);
    this.rouse();
  }

  /** Ends `untilRoused`, in any thread. */
  rouse(): void {
    if (Atomics.exchange(this.words, this.words.length - 1, ROUSED) !== ROUSED)
      Atomics.notify(this.words, this.words.length - 1);
  }

  /** Resolves at once if a job is waiting to be adopted. */
  async untilRoused(): Promise<void> {
    Atomics.store(this.words, this.words.length - 1, DOZING);
    for (let slot = 0; slot < this.size; slot++)
      if (Atomics.load(this.words, (slot * SLOT_BYTES) / 4) === STARTED) return;
    await Atomics.waitAsync(this.words, this.words.length - 1, DOZING).value;
  }

  /** Empties the slot. False when the keeper has adopted the job, and must be told how it ended. */
  withdraw(slot: number): boolean {
    return Atomics.compareExchange(this.words, (slot * SLOT_BYTES) / 4, STARTED, EMPTY) === STARTED;
  }

  /** Takes over the slot's job, if it started before `time` and has not been taken over yet. */
  adopt(slot: number, time: number): Held | undefined {
    const at = slot * SLOT_BYTES;
    if ((this.doubles[at / 8 + 1] ?? 0) > time) return undefined;
    if (Atomics.compareExchange(this.words, at / 4, STARTED, ADOPTED) !== STARTED) return undefined;
    const end = at + HEADER_BYTES + (this.words[at / 4 + 1] ?? 0);
    const [reply = '', stream = '', priority, stored = '', ticket = '', ...id] = this.bytes
      .toString('utf8', at + HEADER_BYTES, end)
      .split(' ');
    const [startedAt = 0, seq = 0] = this.doubles.subarray(at / 8 + 1, at / 8 + 3);
    const job = {
      stream,
      seq,
      time: stored,
      id: id.join(' '),
      ticket,
      priority: priority as Priority,
      earlierAttempts: 0,
    };
    return { job, reply, startedAt };
  }
}
