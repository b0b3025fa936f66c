import type { Broker } from '../farm/broker.ts';
import { messageOf } from '../job/errors.ts';
import type { Log } from '../job/log.ts';
import type { JsMsg } from '../nats/client.ts';
import { explained } from '../nats/errors.ts';

/** How long to wait before looking at a notice again, or undefined when it is dealt with. */
export type AgainInMs = number | undefined;

export const AGAIN_IN_MS = { lostARace: 0, jobIsBusy: 100, jobIsMoving: 1000, failed: 2000 };

export interface NoticeReader {
  consumer: string;
  /** How many are handled at once. */
  width: number;
  handle(notice: JsMsg, sent: Record<string, unknown>): Promise<AgainInMs>;
}

function contentOf(notice: JsMsg): Record<string, unknown> | undefined {
  try {
    return { ...notice.json<object>() };
  } catch {
    return undefined;
  }
}

/** Handles one fetch of notices. A notice stays in its stream until it is dealt with. */
export async function readNotices(broker: Broker, reader: NoticeReader, signal: AbortSignal, log: Log): Promise<void> {
  const consumer = await broker.js.consumers.get(broker.names.notices, reader.consumer);
  const { max_batch: most } = (await consumer.info(true)).config;
  const notices = await consumer.fetch({ max_messages: Math.min(reader.width, most || Infinity), expires: 5000 });
  const stop = (): void => notices.stop();
  signal.addEventListener('abort', stop);
  broker.on('down', stop);
  const handling: Promise<void>[] = [];
  const handle = async (notice: JsMsg): Promise<void> => {
    const heartbeat = setInterval(() => broker.connected && notice.working(), 1000);
    const sent = contentOf(notice);
    const againInMs = await (sent && reader.handle(notice, sent))?.catch((error: unknown) => {
      if (notice.info.deliveryCount === 1)
        log.warn({}, `Cannot act on ${notice.subject} yet: ${messageOf(explained(error))}`);
      return AGAIN_IN_MS.failed;
    });
    clearInterval(heartbeat);
    if (!broker.connected) return;
    if (againInMs === undefined) notice.ack();
    else notice.nak(Math.ceil(againInMs));
  };
  try {
    if (signal.aborted) stop();
    for await (const notice of notices) handling.push(handle(notice));
  } finally {
    signal.removeEventListener('abort', stop);
    broker.off('down', stop);
    await Promise.all(handling);
  }
}
