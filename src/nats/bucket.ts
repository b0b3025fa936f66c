import type { StoredMessage } from '../job/message.ts';
import type { Connection } from './connection.ts';
import { API_ERROR, isApiError } from './errors.ts';
import { deleteMessage, directGet, getMessage } from './stored.ts';

export interface Entry<Value> {
  value: Value;
  revision: number;
}

export interface PutOptions {
  /** The revision that the key must have; 0 for none. */
  expect?: number;
  ttlSeconds?: number;
}

export function jsonOf<Value>({ body }: Pick<StoredMessage, 'body'>): Value {
  return JSON.parse(Buffer.from(body).toString()) as Value;
}

/** Undefined for what is not such a record: a client can have the broker send an answer of its own to any subject. */
export function recordIn<Value>(
  message: Pick<StoredMessage, 'body'>,
  member?: keyof Value & string,
): Value | undefined {
  try {
    const value = jsonOf<Value>(message);
    return member === undefined || value[member] !== undefined ? value : undefined;
  } catch {
    return undefined;
  }
}

/** A key-value bucket that is read only from its leader: the client's own `get` may be answered by a follower. */
export class Bucket {
  readonly stream: string;
  private readonly broker: Connection;
  private readonly name: string;

  constructor(broker: Connection, name: string) {
    this.broker = broker;
    this.name = name;
    this.stream = `KV_${name}`;
  }

  subjectOf(key: string): string {
    return `$KV.${this.name}.${key}`;
  }

  async getBytes(key: string): Promise<StoredMessage | undefined> {
    return getMessage(this.broker, this.stream, { last_by_subj: this.subjectOf(key) });
  }

  /** A key that was deleted by hand, or holds something with no `member`, has a revision but no value. */
  async get<Value>(key: string, member?: keyof Value & string): Promise<Entry<Value | undefined>> {
    const message = await this.getBytes(key);
    return { value: message && recordIn<Value>(message, member), revision: message?.seq ?? 0 };
  }

  /** From any replica, so it may be a moment old. Unlike `get`, its subject names the key, which permissions can limit. */
  async getFromAny<Value>(key: string, member?: keyof Value & string): Promise<Entry<Value | undefined>> {
    const message = await directGet(this.broker, `${this.stream}.${this.subjectOf(key)}`, '');
    return { value: message && recordIn<Value>(message, member), revision: message?.seq ?? 0 };
  }

  /** Removes the key if it is still at `revision`. Unlike a write, this works on a full store. */
  async remove(revision: number): Promise<void> {
    await deleteMessage(this.broker, this.stream, revision);
  }

  /** The new revision, or undefined when `expect` did not hold. */
  async put(key: string, value: unknown, { expect, ttlSeconds }: PutOptions = {}): Promise<number | undefined> {
    try {
      const { seq } = await this.broker.js.publish(
        (this.broker.api === '$JS.API' ? '' : `${this.broker.api}.`) + this.subjectOf(key),
        value instanceof Uint8Array ? value : JSON.stringify(value),
        {
          timeout: 2000,
          retries: 1,
          ...(expect !== undefined && { expect: { lastSubjectSequence: expect } }),
          ...(ttlSeconds !== undefined && { ttl: `${Math.ceil(ttlSeconds)}s` }),
        },
      );
      return seq;
    } catch (error) {
      if (isApiError(error, API_ERROR.wrongLastSequence, API_ERROR.writeInFlight)) return undefined;
      throw error;
    }
  }
}
