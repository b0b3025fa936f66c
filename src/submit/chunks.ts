import { explained } from '../nats/errors.ts';
import { UsageError } from '../job/errors.ts';
import { bodyOf, type JobInput } from './draft.ts';

const CHUNK = { jobs: 256, bytes: 2 * 1024 * 1024 };

function bodyOrError(input: JobInput): Uint8Array | Error {
  try {
    return bodyOf(input);
  } catch (error) {
    return explained(error);
  }
}

/** The jobs' bodies, a few at a time. One that cannot be written as JSON has an error in its place. */
export function* chunksOf(inputs: Iterable<JobInput>): Generator<(Uint8Array | Error)[]> {
  if (typeof inputs === 'string' || typeof inputs[Symbol.iterator] !== 'function')
    throw new UsageError('submitAll takes a list of jobs.');
  let chunk: (Uint8Array | Error)[] = [];
  let bytes = 0;
  try {
    for (const input of inputs) {
      const body = bodyOrError(input);
      chunk.push(body);
      if (!(body instanceof Error)) bytes += body.length;
      if (chunk.length < CHUNK.jobs && bytes < CHUNK.bytes) continue;
      const full = chunk;
      [chunk, bytes] = [[], 0];
      yield full;
    }
  } finally {
    // Also when the caller's iterator throws: what it gave before is still sent.
    if (chunk.length > 0) yield chunk;
  }
}
