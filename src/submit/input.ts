import { isUtf8 } from 'node:buffer';
import { FarmError, messageOf } from '../job/errors.ts';
import { isJsonType } from '../rules/content.ts';
import { splitJobs } from './batch-file.ts';

const JSON_LINES = /^[^;/]*\/(?:x-)?(?:nd-?json|jsonl|json-?lines)\s*(?:;|$)/i;

export interface InputJob {
  line: number;
  body: Uint8Array;
}

/** A `Content-Type` for JSON Lines describes the input, and not its jobs. */
export function headersOfJobs(headers: Record<string, string>): Record<string, string> {
  return Object.fromEntries(
    Object.entries(headers).filter(([name, value]) => name.toLowerCase() !== 'content-type' || !JSON_LINES.test(value)),
  );
}

/** The jobs of a file or a request, one at a time. `headers` are those of the jobs. It throws before it gives any. */
export function jobsOfInput(bytes: Buffer, name: string, headers: Record<string, string>): IteratorObject<InputJob> {
  const type = Object.entries(headers).find(([header]) => header.toLowerCase() === 'content-type')?.[1];
  if (!isJsonType(type)) return [{ line: 1, body: bytes }].values();
  if (!isUtf8(bytes)) throw new FarmError(`${name} is not UTF-8 text. Save it as UTF-8.`);
  // One byte a character, whatever the file has. Files that were joined may each bring a byte-order mark.
  const text = bytes.toString('latin1').replaceAll(/^\xef\xbb\xbf/gm, '');
  if (!/\S/.test(text)) throw new FarmError(`${name} holds no job.`);
  try {
    return splitJobs(text).map(({ line, text: job }) => ({ line, body: Buffer.from(job, 'latin1') }));
  } catch (error) {
    throw new FarmError(`Cannot read ${name}. ${messageOf(error)}`);
  }
}
