import { createReadStream } from 'node:fs';
import { FarmError, messageOf, UsageError } from '../job/errors.ts';

const MAX_INPUT_BYTES = 256 * 1024 * 1024;

/** A file's bytes, or standard input's for `-`. */
export async function readInput(file: string): Promise<Buffer> {
  if (file === '-' && process.stdin.isTTY) throw new UsageError('Name a file with the job, or pipe it in.');
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of file === '-' ? process.stdin : createReadStream(file)) {
      const bytes = chunk as Buffer;
      chunks.push(bytes);
      if ((size += bytes.length) > MAX_INPUT_BYTES) throw new Error('it is over the limit of 256 MiB: split it');
    }
  } catch (error) {
    throw new FarmError(`Cannot read ${file === '-' ? 'standard input' : file} (${messageOf(error)}).`);
  }
  return Buffer.concat(chunks);
}
