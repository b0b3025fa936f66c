import { JetStreamApiError, type StreamInfo } from '@nats-io/jetstream';
import pMap from 'p-map';
import { UnreachableError } from '../job/errors.ts';
import { headerValue } from '../job/headers.ts';
import type { JobBytes, StoredMessage } from '../job/message.ts';
import { noteGarbage } from '../system/garbage.ts';
import type { Connection } from './connection.ts';
import { API_ERROR, ifPresent, isApiError } from './errors.ts';
import { bytesOf, statusOf } from './wire.ts';

/** From the stream's leader. While it has none, any replica answers from an older state, and that is no answer. */
export async function leaderInfo(broker: Connection, stream: string, subjects?: string): Promise<StreamInfo> {
  const info = await broker.timed(
    broker.jsm.streams.info(stream, subjects ? { subjects_filter: subjects } : undefined),
  );
  if (info.cluster?.name && !info.cluster.leader) throw new UnreachableError(`${stream} has no leader just now.`);
  return info;
}

/** Undefined when the stream is not there. */
export function streamInfo(broker: Connection, stream: string, subjects?: string): Promise<StreamInfo | undefined> {
  return ifPresent(leaderInfo(broker, stream, subjects));
}

let lastSecond = { text: '', digits: '' };

/** `2027-01-02T03:04:05.06Z` as the digits of its nanoseconds. */
export function nanosOf(timestamp: string): string {
  const text = timestamp.slice(0, 19);
  if (text !== lastSecond.text) lastSecond = { text, digits: String(Date.parse(`${text}Z`) / 1000) };
  return lastSecond.digits + timestamp.slice(20, -1).padEnd(9, '0');
}

export type Query =
  { seq: number; next_by_subj?: string } | { last_by_subj: string } | { start_time: string; next_by_subj: string };

interface GetAnswer {
  error?: { code: number; err_code: number; description: string };
  message?: { subject: string; seq: number; hdrs?: string; data?: string; time: string };
}

/** The message in the answer to a direct get, without the headers that the broker has added. */
function storedIn({ header, body }: JobBytes): StoredMessage | undefined {
  const added = header.lastIndexOf('\r\nNats-Stream:');
  if (added < 0) return undefined;
  return {
    subject: headerValue(header, 'Nats-Subject') ?? '',
    seq: Number(headerValue(header, 'Nats-Sequence')),
    time: nanosOf(headerValue(header, 'Nats-Time-Stamp') ?? ''),
    header: added === 'NATS/1.0'.length ? '' : `${header.slice(0, added)}\r\n\r\n`,
    body,
  };
}

/** One message, from any replica. `target` is a stream, or a stream and a subject. */
export async function directGet(
  broker: Connection,
  target: string,
  request: string,
): Promise<StoredMessage | undefined> {
  const bytes = bytesOf(await broker.nc.request(`${broker.api}.DIRECT.GET.${target}`, request, { timeout: 2000 }));
  const stored = storedIn(bytes);
  if (stored || statusOf(bytes.header) === 404) return stored;
  throw new Error(`The broker cannot read ${target} just now.`);
}

/** One message, from the stream's leader. Undefined when it or the stream is not there. */
export async function getMessage(broker: Connection, stream: string, query: Query): Promise<StoredMessage | undefined> {
  // The leader answers in base64, which for a large job is more than a leaf link carries. So it is asked only about an absence.
  const direct =
    broker.isBehindLeaf && !stream.startsWith('KV_')
      ? await directGet(broker, stream, JSON.stringify(query)).catch(() => undefined)
      : undefined;
  if (direct) return direct;
  const answer = await broker.nc.request(`${broker.api}.STREAM.MSG.GET.${stream}`, JSON.stringify(query), {
    timeout: 2000,
  });
  const { error, message } = answer.json<GetAnswer>();
  if (error && error.err_code !== API_ERROR.noMessage && error.err_code !== API_ERROR.streamNotFound) {
    throw new JetStreamApiError(error);
  }
  return (
    message && {
      subject: message.subject,
      seq: message.seq,
      time: nanosOf(message.time),
      header: Buffer.from(message.hdrs ?? '', 'base64').toString('latin1'),
      body: Buffer.from(message.data ?? '', 'base64'),
    }
  );
}

/** False when it was already gone. */
export async function deleteMessage(broker: Connection, stream: string, seq: number): Promise<boolean> {
  try {
    return await broker.jsm.streams.deleteMessage(stream, seq, false);
  } catch (error) {
    const refused = isApiError(error, API_ERROR.notDeleted, API_ERROR.sequenceNotFound, API_ERROR.noMessage);
    if (refused && !(await getMessage(broker, stream, { seq }))) return false;
    throw error;
  }
}

/** How many messages on `subject` lie at or after `seq`. */
export async function countFrom(broker: Connection, stream: string, subject: string, seq: number): Promise<number> {
  const request = JSON.stringify({ seq, next_by_subj: subject, batch: 1 });
  const answer = await broker.nc.request(`${broker.api}.DIRECT.GET.${stream}`, request, { timeout: 3000 });
  const behindFirst = headerValue(bytesOf(answer).header, 'Nats-Num-Pending');
  return behindFirst === undefined ? 0 : Number(behindFirst) + 1;
}

const PAGE = { messages: 2048, bytes: 4 * 1024 * 1024, timeoutMs: 3000 };

/** A batch of direct gets, cut short at the first sign that one went missing. Any replica may answer. */
export function directPage(
  broker: Connection,
  stream: string,
  seq: number,
  subject: string,
  batch: number,
): Promise<StoredMessage[]> {
  return new Promise((resolve) => {
    const page: StoredMessage[] = [];
    const inbox = broker.newInbox();
    const finish = (): void => {
      clearTimeout(timer);
      subscription.unsubscribe();
      resolve(page);
    };
    const timer = setTimeout(finish, PAGE.timeoutMs);
    const subscription = broker.nc.subscribe(inbox, {
      callback: (error, message) => {
        const bytes = error ? undefined : bytesOf(message, inbox.length);
        const follows = bytes && Number(headerValue(bytes.header, 'Nats-Last-Sequence')) === (page.at(-1)?.seq ?? 0);
        const stored = follows ? storedIn(bytes) : undefined;
        if (stored) page.push(stored);
        else finish();
      },
    });
    const request = { seq, next_by_subj: subject, batch, max_bytes: PAGE.bytes };
    broker.nc.publish(`${broker.api}.DIRECT.GET.${stream}`, JSON.stringify(request), { reply: inbox });
  });
}

/** The next messages from `seq` on. Only the leader may say that there are none. */
export async function readPage(
  broker: Connection,
  stream: string,
  seq: number,
  subject: string,
  most: number,
): Promise<StoredMessage[]> {
  const page = await directPage(broker, stream, seq, subject, most);
  noteGarbage(page.reduce((bytes, { body }) => bytes + 2048 + body.length * 3, 0));
  const first = page.length > 0 ? undefined : await getMessage(broker, stream, { seq, next_by_subj: subject });
  return first ? [first] : page;
}

export interface Range {
  from?: number;
  /** Inclusive. */
  to: number;
  subject?: string;
}

/** Pages of a stream's messages in order, with no consumer. */
export async function* scan(broker: Connection, stream: string, range: Range): AsyncGenerator<StoredMessage[]> {
  const { to, subject = '>' } = range;
  let next = Math.max(1, range.from ?? 1);
  for (let size = 64; next <= to; size = Math.min(size * 4, PAGE.messages)) {
    const page = await readPage(broker, stream, next, subject, Math.min(size, to - next + 1));
    const last = page.at(-1);
    if (!last) return;
    next = last.seq + 1;
    yield last.seq > to ? page.filter((message) => message.seq <= to) : page;
  }
}

/** The messages that are there, among these sequences in rising order. Neighbours are read together. */
export async function getMessages(
  broker: Connection,
  stream: string,
  seqs: readonly number[],
): Promise<Map<number, StoredMessage>> {
  const found = new Map<number, StoredMessage>();
  const [from = 0, to = 0] = [seqs[0], seqs.at(-1)];
  if (seqs.length > 16 && to - from < seqs.length * 4) {
    const wanted = new Set(seqs);
    for await (const page of scan(broker, stream, { from, to }))
      for (const message of page) if (wanted.has(message.seq)) found.set(message.seq, message);
  } else {
    const messages = await pMap(seqs, (seq) => getMessage(broker, stream, { seq }), { concurrency: 32 });
    for (const message of messages) if (message) found.set(message.seq, message);
  }
  return found;
}
