import { gunzipSync, gzipSync } from 'node:zlib';
import { millisOf } from '../job/message.ts';
import { recordIn } from '../nats/bucket.ts';
import type { Broker } from './broker.ts';
import type { Revision } from './revisions.ts';

/** Where one revision of the rules came from. */
export interface LogEntry {
  number: number;
  hash: string;
  host: string;
  time: string;
}

const REVISIONS_KEPT = 200;

const keyOf = (number: number): string => `revision.${number}`;

/** The first router to put a revision in force, or to start with it, has the entry. */
export async function logRevision(
  broker: Broker,
  { number, hash }: Revision,
  host: string,
  file: Buffer,
): Promise<void> {
  const { state } = broker;
  const { value, revision } = await state.get<LogEntry>(keyOf(number), 'hash');
  if (value?.hash === hash) return;
  await state.put(keyOf(number), { number, hash, host, file: gzipSync(file).toString('base64') }, { expect: revision });
  const oldest = number > REVISIONS_KEPT ? (await state.get(keyOf(number - REVISIONS_KEPT))).revision : 0;
  if (oldest > 0) await state.remove(oldest);
}

/** Undefined for a revision from before the log, or that it no longer has. */
export async function readLogEntry(
  { state }: Broker,
  number: number,
): Promise<(LogEntry & { text(): string }) | undefined> {
  const message = await state.getBytes(keyOf(number));
  const entry = message && recordIn<LogEntry & { file: string }>(message, 'file');
  if (!entry) return undefined;
  const text = (): string => gunzipSync(Buffer.from(entry.file, 'base64')).toString();
  return { number, hash: entry.hash, host: entry.host, time: new Date(millisOf(message.time)).toISOString(), text };
}
