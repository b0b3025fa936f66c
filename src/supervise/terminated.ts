import { fromHistory } from '../farm/unrouted.ts';
import type { Place } from '../job/lifecycle.ts';
import { streamInfo } from '../nats/stored.ts';
import { termDetail } from '../records/advisories.ts';
import { deadLetterGone } from './letters.ts';
import { AGAIN_IN_MS, type AgainInMs } from './notices.ts';
import type { Supervisor } from './supervisor.ts';

/** A plain client's `term()` has deleted the job. Its dead letter is made from the history, or says that it is lost. */
export async function restoreTerminated(
  supervisor: Supervisor,
  { stream, seq }: Place,
  deliveries: number,
  why: string,
): Promise<AgainInMs> {
  const { broker, writer, records } = supervisor;
  const source = broker.names.tierStream(stream);
  const isNamed = seq <= (writer.to(source).tail?.seq ?? 0);
  await records.catchUp();
  const record = await records.index.call('atPlace', stream, seq);
  if (!record) {
    // A new lead has yet to find out whose sequence that was.
    const mayBeNamed = !isNamed && seq <= ((await streamInfo(broker, source))?.state.last_seq ?? 0);
    return mayBeNamed ? AGAIN_IN_MS.jobIsMoving : undefined;
  }
  const isInHistory = (await fromHistory(broker, record.ticket)) !== undefined;
  const detail = termDetail(why) + (isInHistory ? '' : ' Its body is lost, since it is no longer in the history.');
  await deadLetterGone(supervisor, record, { reason: 'failed', detail, attempt: deliveries });
  return undefined;
}
