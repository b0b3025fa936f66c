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

const viewOf = (bytes: Uint8Array): DataView => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);

export class LedgerPage {
  readonly first: number;
  readonly size: number;
  private readonly view: DataView;

  constructor({ body }: StoredMessage) {
    this.view = viewOf(body);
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
  size: number;
  /** The entries of each batch. */
  parts: Buffer[];
}

function entriesOf(jobs: readonly Outgoing[]): Buffer {
  const bytes = Buffer.allocUnsafe(jobs.length * ENTRY_BYTES);
  const view = viewOf(bytes);
  jobs.forEach(({ journalSeq, jobId }, index) => {
    view.setFloat64(index * ENTRY_BYTES, journalSeq, true);
    view.setUint32(index * ENTRY_BYTES + 8, idHash(jobId), true);
  });
  return bytes;
}

export class LedgerWriter {
  private readonly pages = new Map<string, OpenPage>();
  private readonly writes = new Set<Promise<unknown>>();
  private readonly broker: Broker;

  constructor(broker: Broker) {
    this.broker = broker;
  }

  note(stream: string, firstSeq: number, jobs: readonly Outgoing[]): void {
    let page = this.pages.get(stream);
    if (!page || page.first + page.size !== firstSeq || page.size + jobs.length > MAX_ENTRIES) {
      if (page) this.write(stream, page);
      this.pages.set(stream, (page = { first: firstSeq, size: 0, parts: [] }));
    }
    page.size += jobs.length;
    page.parts.push(entriesOf(jobs));
  }

  async flush(): Promise<void> {
    for (const [stream, page] of this.pages) this.write(stream, page);
    this.pages.clear();
    await Promise.all(this.writes);
  }

  private write(stream: string, { first, parts }: OpenPage): void {
    const page = Buffer.concat([Buffer.alloc(PREFIX_BYTES), ...parts]);
    page.writeDoubleLE(first);
    const write = this.broker.js
      .publish(this.broker.names.ledgerPage(stream), page, { timeout: 2000, retries: 1 })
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
