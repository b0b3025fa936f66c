import type { Broker } from '../farm/broker.ts';
import type { StreamTail } from '../farm/checkpoint.ts';
import { ackSubject } from '../farm/topology.ts';
import type { StreamInfo } from '../nats/client.ts';
import { leaderInfo } from '../nats/stored.ts';
import { acksOf } from './advisories.ts';
import type { IndexClient } from './index-client.ts';
import type { Writer } from './writer.ts';

/** An ack for a sequence that the stream never came to have is dropped after this long. */
const STRAY_ACK_MS = 60_000;

/** Turns the broker's word of acks into events, which outlast it. */
export class AckFolder {
  private readonly parts: { broker: Broker; writer: Writer };
  private readonly index: IndexClient;
  /** For each tier stream, the next of its acks to fold. */
  private readonly nextAck = new Map<string, number>();
  private acksSeen = '';

  constructor(parts: { broker: Broker; writer: Writer }, index: IndexClient) {
    this.parts = parts;
    this.index = index;
  }

  /** Makes events of the acks of jobs that have no other end: a plain client's. Says whether there were any. */
  async record({ created, state }: StreamInfo, tails: Record<string, StreamTail>): Promise<boolean> {
    const { broker, writer } = this.parts;
    if (state.messages === 0 || this.acksSeen === `${created} ${state.last_seq}`) return false;
    if (!this.acksSeen.startsWith(created)) this.nextAck.clear();
    let [hasNews, isWhole] = [false, true];
    const sources = new Set(Object.keys(state.subjects ?? {}).map((subject) => subject.split('.').at(-2) ?? ''));
    for (const source of sources) {
      const stream = broker.names.streamOf(source);
      for await (const page of acksOf(broker, source, this.nextAck.get(source))) {
        // An ack may come before the event that says whose it is, and then waits for it.
        const early = page.findIndex(
          ({ seq, at }) => seq > (tails[source]?.seq ?? 0) && broker.now() - at < STRAY_ACK_MS,
        );
        const due = page.filter(
          ({ capturedSeq }, index) => capturedSeq <= state.last_seq && (early < 0 || index < early),
        );
        const seqs = await this.index.call(
          'unended',
          stream,
          due.map(({ seq }) => seq),
        );
        if (seqs.length > 0) writer.events.add({ kind: 'acks', stream, seqs });
        hasNews ||= seqs.length > 0;
        // Stored before the acks count as folded, since those are then purged.
        await writer.events.flush();
        const last = due.at(-1);
        if (last) this.nextAck.set(source, last.capturedSeq + 1);
        isWhole &&= early < 0;
        if (due.length < page.length) break;
      }
    }
    this.acksSeen = `${created} ${isWhole ? state.last_seq : 0}`;
    return hasNews;
  }

  /** Purges the acks that are folded. */
  async purgeFolded(): Promise<void> {
    const { broker } = this.parts;
    if (!(await leaderInfo(broker, broker.names.acks)).state.messages) return;
    for (const [stream, seq] of this.nextAck)
      if (seq > 1) await broker.jsm.streams.purge(broker.names.acks, { filter: ackSubject(stream), seq });
  }
}
