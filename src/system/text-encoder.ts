/**
 * The build gives this to the bundled libraries in place of Node's, whose `encode` allocates memory outside the heap
 * each time and so takes ten times as long. The NATS client calls it for every message. The bytes lie in Buffer's
 * shared pool, which is safe while no caller reads their `buffer` from its start.
 */
export class TextEncoder {
  encode(text = ''): Uint8Array {
    return Buffer.from(text);
  }
}
