import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

type Collect = (options: { type: 'minor' | 'major' }) => void;

const COLLECT_AFTER_BYTES = 16 * 1024 * 1024;

/** Buffers that were in use through two collections wait for a full one. */
const DEAD_BUFFER_BYTES = 48 * 1024 * 1024;

let collect: Collect | undefined;
let garbageBytes = 0;
let liveBufferBytes = 0;

function collector(): Collect {
  setFlagsFromString('--expose-gc');
  const gc = runInNewContext('gc') as Collect;
  // V8 refuses a code cache that was written under other flags.
  setFlagsFromString('--no-expose-gc');
  return gc;
}

/**
 * Keeps garbage to a fixed size. V8 hardly counts buffers, and lets those of large jobs reach 100 MB.
 */
export function noteGarbage(bytes: number): void {
  garbageBytes += bytes;
  if (garbageBytes < COLLECT_AFTER_BYTES) return;
  garbageBytes = 0;
  (collect ??= collector())({ type: 'minor' });
  const bufferBytes = getHeapStatistics().external_memory;
  liveBufferBytes = Math.min(liveBufferBytes, bufferBytes);
  if (bufferBytes - liveBufferBytes < DEAD_BUFFER_BYTES) return;
  collect({ type: 'major' });
  liveBufferBytes = bufferBytes;
}
