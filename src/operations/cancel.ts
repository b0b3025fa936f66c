import pMap from 'p-map';
import type { Broker } from '../farm/broker.ts';
import { lockGate, readGate, unlockGate } from '../farm/gate.ts';
import { requireCurrentLayout } from '../farm/layout.ts';
import { incomingSeqOf } from '../job/message.ts';
import { deleteMessage } from '../nats/stored.ts';
import { cancelJobs, type Cancellation, type CancelParts } from '../records/cancel.ts';
import { EventLog } from '../records/event-log.ts';
import { type Answer, JOBS_A_QUESTION } from '../records/questions.ts';
import { scanRecords } from '../records/scan-records.ts';
import { askLead, valueOf } from './ask-lead.ts';

/** A router has started, and may have read a job that was to be cancelled without one. */
class RouterIsBack extends Error {}

function cancelWithNoRouter(broker: Broker, ids: string[]): Promise<Cancellation[]> {
  const parts: CancelParts = {
    broker,
    events: new EventLog(broker),
    find: (wanted) => scanRecords(broker, wanted),
    async withdraw(unrouted) {
      await pMap(unrouted, ({ ticket }) => deleteMessage(broker, broker.names.incoming, incomingSeqOf(ticket)), {
        concurrency: 64,
      });
      if (await broker.hasRouter()) throw new RouterIsBack();
    },
    async withGateLocked(stream, task) {
      // A lock that is there already guards a half-done move, and is the next router's to open.
      const wasLocked = (await readGate(broker, stream)).lock === 'shut';
      const { gate, consumers } = await lockGate(broker, stream);
      await task(consumers).finally(() => (wasLocked ? undefined : unlockGate(broker, stream, gate)));
    },
  };
  return cancelJobs(parts, ids);
}

/** Cancels the open and lost jobs that have these ids now. It needs no router and no worker. */
export async function cancelIds(broker: Broker, ids: string[]): Promise<Cancellation[]> {
  await requireCurrentLayout(broker);
  const results: Cancellation[] = [];
  for (const left = [...new Set(ids)]; left.length > 0;) {
    const answer = await askLead<Answer<Cancellation[]>>(broker, 'cancel', { ids: left.slice(0, JOBS_A_QUESTION) });
    const cancelled: Cancellation[] = answer
      ? valueOf(answer)
      : await cancelWithNoRouter(broker, left).catch((error: unknown) => {
          if (error instanceof RouterIsBack) return [];
          throw error;
        });
    for (const result of cancelled) results.push(result);
    left.splice(0, cancelled.length);
  }
  return results;
}
