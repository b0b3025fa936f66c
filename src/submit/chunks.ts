import { explained } from '../broker/errors.ts';
import { bodyOf, type JobInput } from './draft.ts';

const CHUNK = { jobs: 256, bytes: 2 * 1024 * 1024 };

/** The jobs' bodies, a few at a time. One that cannot be written as JSON has an error in its place. */
export function* chunksOf(inputs: Iterable<JobInput>): Generator<(Uint8Array | Error)[]> {
  let chunk: (Uint8Array | Error)[] = [];
  let bytes = 0;
  for (const input of inputs) {
    try {
      const body = bodyOf(input);
      bytes += body.length;
      chunk.push(body);
    } catch (error) {
      chunk.push(explained(error));
    }
    if (chunk.length < CHUNK.jobs && bytes < CHUNK.bytes) continue;
    yield chunk;
    [chunk, bytes] = [[], 0];
  }
  if (chunk.length > 0) yield chunk;
}
