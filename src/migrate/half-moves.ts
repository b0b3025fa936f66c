import pMap from 'p-map';
import type { Broker } from '../farm/broker.ts';
import type { Outgoing } from '../farm/envelope.ts';
import { pauseStream, readGate, resumeStream } from '../farm/gate.ts';
import { poolConsumers } from '../farm/pool.ts';
import { HEADER, headerValue } from '../job/headers.ts';
import { BatchPublisher } from '../nats/batch.ts';
import { deleteMessage, scan } from '../nats/stored.ts';
import { Claims, type JobRef, refOf } from '../records/claims.ts';
import { copyOf } from '../records/copies.ts';
import { rerouteStep } from '../records/move-plan.ts';

/** Layout 1 paused a stream's consumers for this long to keep workers off a move. An operator's pause is longer. */
const LOCK_MS = 10 * 60_000;

/** Layout 1's message id for the copy of a job. */
const copyIdOf = ({ stream, seq, ticket }: JobRef): string => `${stream}-${seq}-${ticket}`;

async function copyIdsIn(broker: Broker, brokerStreams: string[]): Promise<Set<string>> {
  const ids = new Set<string>();
  for (const stream of brokerStreams)
    for await (const page of scan(broker, stream, { to: Number.MAX_SAFE_INTEGER }))
      for (const { header } of page)
        if (headerValue(header, HEADER.ticket)) ids.add(headerValue(header, HEADER.messageId) ?? '');
  return ids;
}

/** Leaves each job of a move that was cut off in one place, and ends the pause that served as its lock. */
export async function finishHalfMoves(broker: Broker, streams: string[]): Promise<void> {
  const { names, state } = broker;
  const copies = await copyIdsIn(broker, [names.deadLetters, ...streams.map((stream) => names.tierStream(stream))]);
  using publisher = new BatchPublisher(broker);
  for (const stream of streams) {
    const source = names.tierStream(stream);
    const { value: plan, revision } = await state.get<{ lastSeq: number; rules?: string }>(`move.${stream}`, 'lastSeq');
    const rules = plan?.rules === undefined ? undefined : await broker.revisions.rules(plan.rules);
    const consumers = await poolConsumers(broker, stream);
    const isClaimed = async (job: JobRef): Promise<boolean> => {
      const consumer = consumers.find(({ priority }) => priority === job.priority);
      if (consumer?.paused && job.seq > consumer.delivered.stream_seq) return true;
      return ((await new Claims(broker).get(job)).value?.state as string) === 'moving';
    };
    for await (const page of scan(broker, source, { to: copies.size > 0 || plan ? Number.MAX_SAFE_INTEGER : 0 })) {
      const [moved, outgoing]: [number[], Outgoing[]] = [[], []];
      for (const message of page) {
        const job = refOf(stream, message);
        const isCopied = copies.has(copyIdOf(job));
        const step =
          !isCopied && rules && job.seq <= (plan?.lastSeq ?? 0) ? rerouteStep(job, message, rules, 0) : undefined;
        // Under its old id, the broker drops the copy of a job that a worker has had already.
        if (step && step.kind !== 'replay' && (await isClaimed(job)))
          outgoing.push(copyOf(step, message, copyIdOf(job), broker));
        else if (!isCopied) continue;
        moved.push(job.seq);
      }
      for (const part of outgoing.flatMap(({ overflow }) => overflow ?? [])) await publisher.publish([part]);
      for (const own of Map.groupBy(outgoing, (copy) => copy.stream).values()) await publisher.publish(own);
      await pMap(moved, (seq) => deleteMessage(broker, source, seq), { concurrency: 256 });
    }
    if (revision > 0) await state.remove(revision);
    const paused = consumers.filter((consumer) => consumer.paused);
    if (paused.length === 0 || (await readGate(broker, stream)).lock) continue;
    await (paused.some(({ pause_remaining: left }) => left / 1e6 > LOCK_MS) ? pauseStream : resumeStream)(
      broker,
      stream,
    );
  }
}
