import pMap from 'p-map';
import type { StoredMessage } from '../job/message.ts';
import { WriteRefused } from './batch.ts';
import type { Broker } from './connect.ts';
import type { Outgoing } from './envelope.ts';
import { deleteMessage } from './stored.ts';
import type { Writer } from './writer.ts';

/** A claimed message and the copy that replaces it. The copy's message id derives from the source. */
export interface Move {
  source: StoredMessage;
  copy: Outgoing;
}

export interface Mover {
  broker: Broker;
  writer: Writer;
}

/**
 * The one way a job changes streams: write the copy, wait for its confirmation, remove the source. Doing it again
 * after an interruption stores nothing twice. A `WriteRefused` means that the moves not reported to `onMoved` were
 * not begun; after any other error they must be done again.
 */
export async function moveJobs<Item extends Move>(
  { broker, writer }: Mover,
  from: string,
  moves: Item[],
  onMoved: (moved: Item[]) => void,
  remove = (moved: Move[]): Promise<unknown> =>
    pMap(moved, ({ source }) => deleteMessage(broker, from, source.seq), { concurrency: 256 }),
): Promise<void> {
  for (const [stream, own] of Map.groupBy(moves, ({ copy }) => copy.stream)) {
    let left = own;
    let wasRefused = false;
    while (left.length > 0) {
      const written = await writer
        .writeSome(
          stream,
          left.map(({ copy }) => copy),
        )
        .catch((error: unknown) => {
          // A refused batch may be partly stored. The writer goes on with single jobs, which leave no doubt.
          if (error instanceof WriteRefused && !wasRefused) return [];
          throw error instanceof WriteRefused ? new WriteRefused(`${stream} refuses jobs: ${error.message}.`) : error;
        });
      wasRefused = written.length === 0;
      const moved = left.slice(0, written.length);
      left = left.slice(written.length);
      if (wasRefused) continue;
      await remove(moved);
      onMoved(moved);
    }
  }
}
