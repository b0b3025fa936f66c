import type { Broker } from '../farm/broker.ts';
import type { Head } from '../farm/revisions.ts';
import { leaderInfo } from '../nats/stored.ts';
import type { Delivery } from '../nats/wire.ts';
import { isSingleServer, settlePending } from './activation.ts';
import type { Term } from './term.ts';

/** Well within the time that a standby waits for a silent lead, so a router that has lost the lead finds out. */
const SERVES_MS = 1000;
/** With this many jobs waiting, it pays to ask how far they reach. */
const BACKLOG = 1024;

/**
 * The head by which the jobs of one tail are decided: one that was read after they were stored, or, where an
 * activation removes every tail, after the tail was opened.
 */
export class DecidingHead {
  private known: { head: Head; throughSeq: number; until: number } | undefined;
  private servesWholeTail = false;
  private readonly parts: { broker: Broker; term: Term };
  private readonly journal: string;

  constructor(parts: { broker: Broker; term: Term }, journal: string) {
    this.parts = parts;
    this.journal = journal;
  }

  /** It decides every job that has been decided so far. */
  get latest(): Head | undefined {
    return this.known?.head;
  }

  async tailOpened(): Promise<void> {
    this.servesWholeTail = await isSingleServer(this.parts.broker);
    await this.read(0);
  }

  /** For the jobs up to `last`. In a backlog, one read serves many batches. */
  async through(last: Delivery): Promise<Head> {
    const { known } = this;
    if (known && last.seq <= known.throughSeq && performance.now() < known.until) return known.head;
    if (this.servesWholeTail || last.pending < BACKLOG) return this.read(last.seq);
    const { broker } = this.parts;
    return this.read((await leaderInfo(broker, broker.names.incoming)).state.last_seq);
  }

  private async read(storedThrough: number): Promise<Head> {
    const { broker, term } = this.parts;
    const until = performance.now() + SERVES_MS;
    const head = await settlePending(broker);
    if (head?.lead?.term !== term.id) throw new Error('Another router leads now.');
    term.renew(until - SERVES_MS);
    if (head.journal !== this.journal) throw new Error('The incoming stream was recreated.');
    this.known = { head, throughSeq: this.servesWholeTail ? Infinity : storedThrough, until };
    return head;
  }
}
