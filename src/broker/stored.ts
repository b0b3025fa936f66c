import { JetStreamApiError, type StreamInfo } from '@nats-io/jetstream';
import { headerValue } from '../job/headers.ts';
import type { StoredMessage } from '../job/message.ts';
import type { Broker } from './connect.ts';
import { API_ERROR, ifPresent, isApiError } from './errors.ts';
import { bytesOf } from './wire.ts';

export function streamInfo(broker: Broker, stream: string): Promise<StreamInfo | undefined> {
  return ifPresent(broker.jsm.streams.info(stream));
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

/** One message, from the stream's leader. Undefined when it or the stream is not there. */
export async function getMessage(broker: Broker, stream: string, query: Query): Promise<StoredMessage | undefined> {
  const answer = await broker.nc.request(`$JS.API.STREAM.MSG.GET.${stream}`, JSON.stringify(query), { timeout: 2000 });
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
export async function deleteMessage(broker: Broker, stream: string, seq: number): Promise<boolean> {
  try {
    return await broker.jsm.streams.deleteMessage(stream, seq, false);
  } catch (error) {
    const refused = isApiError(error, API_ERROR.notDeleted, API_ERROR.sequenceNotFound, API_ERROR.noMessage);
    if (refused && !(await getMessage(broker, stream, { seq }))) return false;
    throw error;
  }
}

/** How many messages on `subject` lie after `seq`, which must hold one. */
export async function countAfter(broker: Broker, stream: string, subject: string, seq: number): Promise<number> {
  const request = JSON.stringify({ seq, next_by_subj: subject, batch: 1 });
  const answer = await broker.nc.request(`$JS.API.DIRECT.GET.${stream}`, request, { timeout: 3000 });
  return Number(headerValue(bytesOf(answer).header, 'Nats-Num-Pending')) || 0;
}

const PAGE = { messages: 2048, bytes: 4 * 1024 * 1024, timeoutMs: 3000 };

/** A batch of direct gets, cut short at the first sign that one went missing. Any replica may answer. */
function directPage(
  broker: Broker,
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
        const { header, body } = error ? { header: '', body: new Uint8Array() } : bytesOf(message, inbox.length);
        const added = header.lastIndexOf('\r\nNats-Stream:');
        const follows = Number(headerValue(header, 'Nats-Last-Sequence')) === (page.at(-1)?.seq ?? 0);
        if (added < 0 || !follows) return finish();
        page.push({
          subject: headerValue(header, 'Nats-Subject') ?? '',
          seq: Number(headerValue(header, 'Nats-Sequence')),
          time: nanosOf(headerValue(header, 'Nats-Time-Stamp') ?? ''),
          header: added === 'NATS/1.0'.length ? '' : `${header.slice(0, added)}\r\n\r\n`,
          body,
        });
      },
    });
    const request = { seq, next_by_subj: subject, batch, max_bytes: PAGE.bytes };
    broker.nc.publish(`$JS.API.DIRECT.GET.${stream}`, JSON.stringify(request), { reply: inbox });
  });
}

export interface Range {
  from?: number;
  /** Inclusive. */
  to: number;
  subject?: string;
}

/** Pages of a stream's messages in order, with no consumer. Only the leader may say that there are no more. */
export async function* scan(broker: Broker, stream: string, range: Range): AsyncGenerator<StoredMessage[]> {
  const { to, subject = '>' } = range;
  let next = Math.max(1, range.from ?? 1);
  for (let size = 64; next <= to; size = Math.min(size * 4, PAGE.messages)) {
    let page = await directPage(broker, stream, next, subject, Math.min(size, to - next + 1));
    if (page.length === 0) {
      const message = await getMessage(broker, stream, { seq: next, next_by_subj: subject });
      page = message ? [message] : [];
    }
    const last = page.at(-1);
    if (!last) return;
    next = last.seq + 1;
    yield last.seq > to ? page.filter((message) => message.seq <= to) : page;
  }
}
