import type { StoredMessage } from '../job/message.ts';
import type { Broker } from './connect.ts';
import type { Outgoing } from './envelope.ts';
import { getMessage, nanosOf, streamInfo } from './stored.ts';

/**
 * The ledger says which job lies at which sequence of a stream, so that a job can be found without reading every
 * stream, and recovered after a client has deleted it. It may have gaps, and no guarantee rests on it.
 *
 * A page is little-endian: the first sequence (float64), then for each consecutive message its sequence in the
 * incoming stream (float64) and the hash of its id (uint32).
 */
const PREFIX_BYTES = 8;
const ENTRY_BYTES = 12;
const MAX_ENTRIES = 4096;

/** FNV-1a over UTF-16 code units. */
export function idHash(id: string): number {
  let hash = 0x81_1c_9d_c5;
  for (let index = 0; index < id.length; index++) hash = Math.imul(hash ^ id.charCodeAt(index), 0x01_00_01_93);
  return hash >>> 0;
}

export class LedgerPage {
  readonly first: number;
  readonly size: number;
  private readonly view: DataView;

  constructor({ body }: StoredMessage) {
    this.view = new DataView(body.buffer, body.byteOffset, body.length);
    this.first = this.view.getFloat64(0, true);
    this.size = (body.length - PREFIX_BYTES) / ENTRY_BYTES;
  }

  journalSeq(index: number): number {
    return this.view.getFloat64(PREFIX_BYTES + index * ENTRY_BYTES, true);
  }

  idHash(index: number): number {
    return this.view.getUint32(PREFIX_BYTES + index * ENTRY_BYTES + 8, true);
  }
}

interface OpenPage {
  first: number;
  entries: number[];
}

export class LedgerWriter {
  private readonly pages = new Map<string, OpenPage>();
  private readonly writes = new Set<Promise<unknown>>();

  constructor(private readonly broker: Broker) {}

  note(stream: string, firstSeq: number, jobs: readonly Outgoing[]): void {
    let page = this.pages.get(stream);
    const size = (page?.entries.length ?? 0) / 2;
    if (!page || page.first + size !== firstSeq || size + jobs.length > MAX_ENTRIES) {
      if (page) this.write(stream, page);
      this.pages.set(stream, (page = { first: firstSeq, entries: [] }));
    }
    for (const job of jobs) page.entries.push(job.journalSeq, idHash(job.jobId));
  }

  async flush(): Promise<void> {
    for (const [stream, page] of this.pages) this.write(stream, page);
    this.pages.clear();
    await Promise.all(this.writes);
  }

  private write(stream: string, { first, entries }: OpenPage): void {
    const view = new DataView(new ArrayBuffer(PREFIX_BYTES + (entries.length / 2) * ENTRY_BYTES));
    view.setFloat64(0, first, true);
    for (let index = 0, at = PREFIX_BYTES; index < entries.length; index += 2, at += ENTRY_BYTES) {
      view.setFloat64(at, entries[index] ?? 0, true);
      view.setUint32(at + 8, entries[index + 1] ?? 0, true);
    }
    const write = this.broker.js
      .publish(this.broker.names.ledgerPage(stream), new Uint8Array(view.buffer), { timeout: 2000, retries: 1 })
      .catch(() => {})
      .finally(() => this.writes.delete(write));
    this.writes.add(write);
  }
}

/** Where in the incoming stream the job is that lay at `seq` of `stream`. A binary search over its pages. */
export async function journalSeqAt(broker: Broker, stream: string, seq: number): Promise<number | undefined> {
  const { names } = broker;
  const [ledger, ...sources] = await Promise.all(
    [names.ledger, stream, names.incoming].map((name) => streamInfo(broker, name)),
  );
  const isCurrent = ({ time }: StoredMessage): boolean =>
    sources.every((info) => info && time >= nanosOf(info.created));
  let [low, high] = [Math.max(1, ledger?.state.first_seq ?? 1), ledger?.state.last_seq ?? 0];
  while (low <= high) {
    const middle = Math.floor((low + high) / 2);
    const message = await getMessage(broker, names.ledger, { seq: middle, next_by_subj: names.ledgerPage(stream) });
    const page = message && new LedgerPage(message);
    if (message && page && (!isCurrent(message) || page.first + page.size <= seq)) low = message.seq + 1;
    else if (page && page.first <= seq) return page.journalSeq(seq - page.first);
    else high = middle - 1;
  }
  return undefined;
}
