import type { Outgoing } from '../farm/envelope.ts';
import { next } from '../job/lifecycle.ts';
import { acceptedMillisOf, incomingSeqOf } from '../job/message.ts';
import type { JobRecord } from '../job/record.ts';

/** The record of a job that is still on its way. */
export function unroutedRecord({
  jobId: id,
  ticket,
  route,
  revision,
  refusal,
  destination,
  priority,
}: Outgoing): JobRecord | undefined {
  const bound = refusal ? {} : { stream: destination, priority };
  return next(undefined, { kind: 'accepted', id, ticket, route, revision, ...bound }, 0);
}

/** `found` with the jobs that have no record yet, each id's newest first. */
export function withUnrouted(ids: string[], found: JobRecord[][], unrouted: Outgoing[]): JobRecord[][] {
  const byId = Map.groupBy(unrouted, ({ jobId }) => jobId.normalize());
  return ids.map((id, index) => {
    const records = found[index] ?? [];
    const fresh = (byId.get(id.normalize()) ?? []).filter(
      (job) => !records.some(({ ticket }) => ticket === job.ticket),
    );
    return [...records, ...fresh.flatMap((job) => unroutedRecord(job) ?? [])].toSorted(
      (a, b) =>
        acceptedMillisOf(b.ticket) - acceptedMillisOf(a.ticket) || incomingSeqOf(b.ticket) - incomingSeqOf(a.ticket),
    );
  });
}
