import { acceptedMillisOf, incomingSeqOf } from '../job/message.ts';

/**
 * What lies, or lay, in a stream past the last write that is known to be confirmed. It tells a forwarder that goes on
 * after a crash or a failed write which of its jobs are there already, however long ago the broker forgot their ids.
 *
 * A sequence is known by its message, or by an event that names its job. Of one that a plain client has finished, there
 * is only the ack: it is the next job's, since a lane writes in order. With no evidence at all, the job is sent again.
 */
export class Unclaimed {
  readonly tickets: Map<number, string>;
  private readonly seqs: Map<string, number>;
  private readonly ackedAt: Map<number, number>;
  private readonly lastAcked: number;
  private next: number;

  /** `tickets` and `ackedAt` are by sequence, all past `after`. */
  constructor(after: number, tickets: Map<number, string>, ackedAt: Map<number, number>) {
    this.next = after + 1;
    this.tickets = tickets;
    this.seqs = new Map(tickets.entries().map(([seq, ticket]) => [ticket, seq]));
    this.ackedAt = new Map(ackedAt.entries().filter(([seq]) => !tickets.has(seq)));
    this.lastAcked = this.ackedAt.keys().reduce((a, b) => Math.max(a, b), 0);
  }

  /** Whether a job that it does not know by its ticket may still have been written. */
  get hasNameless(): boolean {
    return this.next <= this.lastAcked;
  }

  /** Where the lane's next job was written, if it was. */
  claim(ticket: string): number | undefined {
    const known = this.seqs.get(ticket);
    if (known !== undefined) {
      this.next = Math.max(this.next, known + 1);
      return known;
    }
    for (; this.hasNameless; this.next++) {
      const other = this.tickets.get(this.next);
      if (other === undefined) {
        const seq = this.next++;
        return (this.ackedAt.get(seq) ?? 0) >= acceptedMillisOf(ticket) ? seq : undefined;
      }
      // A later job of the lane: this one is not among these. An earlier one was moved in.
      if (incomingSeqOf(other) > incomingSeqOf(ticket)) return undefined;
    }
    return undefined;
  }
}
