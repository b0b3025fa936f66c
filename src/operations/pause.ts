import { Broker } from '../farm/broker.ts';
import { pauseStream, resumeStream } from '../farm/gate.ts';
import { settingsOf } from '../farm/pool.ts';

/** `isOpen` is false for a pause, and for a resumption that must wait for the end of a move. */
export async function setPaused(
  broker: Broker,
  stream: string,
  paused: boolean,
): Promise<{ stream: string; paused: boolean; isOpen: boolean }> {
  settingsOf(await broker.revisions.active(), stream);
  if (paused) await pauseStream(broker, stream);
  return { stream, paused, isOpen: !paused && (await resumeStream(broker, stream)) };
}
