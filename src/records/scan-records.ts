import type { Broker } from '../farm/broker.ts';
import { readCheckpoint } from '../farm/checkpoint.ts';
import type { Outgoing } from '../farm/envelope.ts';
import { requireCurrentLayout } from '../farm/layout.ts';
import { unroutedJobs } from '../farm/unrouted.ts';
import type { Place, RecordEvent } from '../job/lifecycle.ts';
import { millisOf, ticketOf } from '../job/message.ts';
import type { JobRecord } from '../job/record.ts';
import { getMessage, scan } from '../nats/stored.ts';
import { acksOf, termDetail, terminationsOf } from './advisories.ts';
import { arrivalOf, eventsIn, type StreamEvent } from './events.ts';
import { openInMemory } from './index-file.ts';
import { hashedId, JobIndex } from './job-index.ts';
import { surveyAll } from './survey.ts';
import { withUnrouted } from './unrouted-records.ts';

export const GONE = 'It has left its stream, and nothing says that a worker finished it.';

/** What the lead's index would say of these ids, by the same fold over a scan of the streams. For when no router answers. */
export async function scanRecords(broker: Broker, ids: string[], most?: number): Promise<JobRecord[][]> {
  const { names } = broker;
  await requireCurrentLayout(broker);
  const index = new JobIndex(openInMemory());
  const wanted = new Set(ids.flatMap((id) => [id.normalize(), hashedId(id)]));
  const now = { seq: Number.MAX_SAFE_INTEGER, at: broker.now() };
  const apply = (event: RecordEvent | StreamEvent, position = now): void => {
    const id = 'id' in event ? event.id : 'record' in event ? event.record.id : undefined;
    if (id === undefined || wanted.has(id.normalize())) index.apply(event, position);
  };
  let next = 1;
  const foldEvents = async (): Promise<void> => {
    for await (const page of scan(broker, names.events, { from: next, to: Number.MAX_SAFE_INTEGER })) {
      for (const message of page) {
        for (const event of eventsIn(message)) apply(event, { seq: message.seq, at: millisOf(message.time) });
        next = message.seq + 1;
      }
    }
  };
  const checkpoint = await readCheckpoint(broker);
  await foldEvents();

  // What the last lead wrote after its last checkpoint.
  const unclaimed = await surveyAll(broker, Object.keys((await broker.revisions.active()).streams), checkpoint, apply);
  const unrouted: Outgoing[] = [];
  for await (const jobs of unroutedJobs(broker, checkpoint)) {
    for (const job of jobs) {
      const seq = unclaimed.get(job.stream)?.claim(job.ticket);
      if (seq !== undefined) apply(arrivalOf(job, seq, 'routed'));
      else if (wanted.has(job.jobId.normalize())) unrouted.push(job);
    }
  }

  // Absence first and evidence after it, so that a job that ends meanwhile is not taken for lost.
  const gone: (JobRecord & Place)[] = [];
  for (const { stored, stream, seq, ...record } of index.withIds(ids, most).flat()) {
    const message = stored && stream && seq ? await getMessage(broker, names.tierStream(stream), { seq }) : undefined;
    if (stored && stream && seq && (!message || ticketOf(message) !== record.ticket))
      gone.push({ ...record, stream, seq });
  }
  for (const [stream, own] of Map.groupBy(gone, (record) => record.stream)) {
    const source = names.tierStream(stream);
    const seqs = new Set(own.map(({ seq }) => seq));
    const acks = (await Array.fromAsync(acksOf(broker, source))).flat().filter(({ seq }) => seqs.has(seq));
    const terminations = await terminationsOf(broker, source);
    await foldEvents();
    for (const { seq, at } of acks) apply({ kind: 'acks', stream, seqs: [seq] }, { ...now, at });
    for (const { id, ticket, seq } of own) {
      const term = terminations.find((advisory) => advisory.seq === seq);
      if (term)
        apply({
          kind: 'ended',
          id,
          ticket,
          stream,
          seq,
          state: 'dead',
          reason: 'failed',
          detail: termDetail(term.reason),
        });
      if (index.atPlace(stream, seq)) apply({ kind: 'lost', id, ticket, detail: GONE });
    }
  }
  const found = withUnrouted(ids, index.withIds(ids, most), unrouted);
  index.close();
  return found;
}
