import type { Broker } from '../farm/broker.ts';
import { floorOf, readCheckpoint } from '../farm/checkpoint.ts';
import { forwarded, type Outgoing } from '../farm/envelope.ts';
import { provisionOrFail } from '../farm/provision.ts';
import { revisionAt } from '../farm/revisions.ts';
import { topologyOf } from '../farm/topology.ts';
import { isRouted } from '../farm/unrouted.ts';
import { FarmError } from '../job/errors.ts';
import { HEADER, headerBlock, headerLines, headerValue } from '../job/headers.ts';
import type { JobBytes, StoredMessage } from '../job/message.ts';
import { BatchPublisher } from '../nats/batch.ts';
import type { StreamInfo } from '../nats/client.ts';
import { API_ERROR, ifPresent, isApiError } from '../nats/errors.ts';
import { directPage, leaderInfo, scan, streamInfo } from '../nats/stored.ts';
import { surveyAll } from '../records/survey.ts';
import { sleep } from '../system/async.ts';

/** A stream that has had no leader for this long is not just electing one. */
const LEADERLESS_MS = 12_000;
/** Any replica answers a direct get, and one may be behind. So this many in a row must have nothing more. */
const EMPTY_ANSWERS = 16;

export interface Repaired {
  /** False when there was nothing to repair. */
  repaired: boolean;
  /** The unrouted jobs that were carried over, or would be. */
  jobs: number;
}

const holdingOf = ({ names }: Broker): string => `_${names.namespace}-repair`;

async function isDisabled(broker: Broker): Promise<boolean> {
  const { incoming } = broker.names;
  for (const until = performance.now() + LEADERLESS_MS; ; await sleep(250)) {
    const { cluster } = await broker.jsm.streams.info(incoming);
    if (!cluster?.name || cluster.leader) return false;
    if (performance.now() > until) return true;
  }
}

/** The jobs that no router has forwarded, from a stream that has no leader. */
async function* unroutedPages(broker: Broker): AsyncGenerator<{ jobs: [StoredMessage, Outgoing][]; last: number }> {
  const { names, revisions } = broker;
  const [checkpoint, { head, streams }] = await Promise.all([readCheckpoint(broker), revisions.active()]);
  const unclaimed = await surveyAll(broker, Object.keys(streams), checkpoint, () => {});
  for (let [next, empty] = [floorOf(checkpoint) + 1, 0]; empty < EMPTY_ANSWERS;) {
    const page = await directPage(broker, names.incoming, next, '>', 1000);
    empty = page.length > 0 ? 0 : empty + 1;
    next = (page.at(-1)?.seq ?? next - 1) + 1;
    const jobs: [StoredMessage, Outgoing][] = [];
    for (const message of page) {
      const job = forwarded(
        message,
        (await revisions.rules(revisionAt(head, message.seq).hash)).decide(message),
        broker,
      );
      if (!isRouted(job, checkpoint) && unclaimed.get(job.stream)?.claim(job.ticket) === undefined)
        jobs.push([message, job]);
    }
    yield { jobs, last: Math.max(next - 1, checkpoint?.through ?? 0) };
  }
}

/** The job as it was submitted, under an id that is its alone, and without the conditions that held for the old stream. */
function carried(message: StoredMessage, { jobId, ticket }: Outgoing, usedIds: Set<string>): JobBytes {
  const given = headerValue(message.header, HEADER.messageId);
  const id = given === undefined || usedIds.has(given) ? `repair-${ticket}` : given;
  usedIds.add(id);
  const lines = message.header
    .split(/(?<=\r\n)/)
    .slice(1, -1)
    .filter((line) => !/^Nats-(?:Expected|Batch|Msg-Id)/.test(line));
  return {
    header: headerBlock(
      headerLines({ [HEADER.messageId]: id, [HEADER.keptId]: id === given ? undefined : jobId }) + lines.join(''),
    ),
    body: message.body,
  };
}

/** Copies the unrouted jobs to a stream of their own, and only then replaces the disabled one. */
async function replaceIncoming(broker: Broker, { config, created, state }: StreamInfo): Promise<void> {
  const { streams } = broker.jsm;
  const [name, subject] = [holdingOf(broker), `${broker.names.namespace}.repair`];
  const { num_replicas: replicas, placement, duplicate_window: window } = config;
  await ifPresent(streams.delete(name));
  await streams.add({
    name,
    subjects: [subject],
    num_replicas: replicas,
    placement,
    duplicate_window: window,
    allow_batched: true,
    allow_direct: true,
    metadata: { replaces: created },
  });
  const { cluster } = await leaderInfo(broker, name);
  // That may be why there is no leader, and it may have jobs that the others lack.
  if (cluster?.replicas?.some(({ offline }) => offline))
    throw new FarmError('A server of the cluster is down. Start it first.');
  using publisher = new BatchPublisher(broker);
  const usedIds = new Set<string>();
  let lastSeq = state.last_seq;
  for await (const { jobs, last } of unroutedPages(broker)) {
    lastSeq = Math.max(lastSeq, last);
    if (jobs.length > 0)
      await publisher.publish(jobs.map(([message, job]) => ({ ...carried(message, job, usedIds), subject })));
  }
  await streams.delete(config.name);
  // Its sequences go on, so that receipts still name their jobs. A router may have made it anew already, which does no harm.
  await streams.add({ ...config, first_seq: lastSeq + 1 }).catch((error: unknown) => {
    if (!isApiError(error, API_ERROR.streamNameInUse)) throw error;
  });
}

/** Brings back an incoming stream that the broker has disabled. Cut off anywhere, it can be run again. */
export async function repair(broker: Broker, dryRun: boolean): Promise<Repaired> {
  const { names, jsm } = broker;
  const holding = holdingOf(broker);
  const info = await ifPresent(jsm.streams.info(names.incoming));
  const mustReplace = info !== undefined && (await isDisabled(broker));
  const held = await streamInfo(broker, holding);
  const isHalfDone = held !== undefined && held.config.metadata?.replaces !== info?.created;
  if (mustReplace && isHalfDone)
    throw new FarmError(
      `${names.incoming} is disabled again, and ${holding} still has jobs from the last repair. Delete ${names.incoming} only if it has none.`,
    );
  if (!mustReplace && !isHalfDone) {
    if (held && !dryRun) await jsm.streams.delete(holding);
    return { repaired: false, jobs: 0 };
  }
  let jobs = 0;
  if (dryRun) {
    if (mustReplace) for await (const page of unroutedPages(broker)) jobs += page.jobs.length;
    return { repaired: true, jobs: mustReplace ? jobs : (held?.state.messages ?? 0) };
  }
  if (mustReplace) await replaceIncoming(broker, info);
  const { rules } = await broker.revisions.active();
  await provisionOrFail(
    broker,
    topologyOf(names, rules.farm, {}).filter(({ name }) => name === names.incoming),
    'create',
  );
  using publisher = new BatchPublisher(broker);
  for await (const page of scan(broker, holding, { to: Number.MAX_SAFE_INTEGER })) {
    const send = (): Promise<number> => publisher.publish(page.map((job) => ({ ...job, subject: names.submit })));
    // A new stream's subject takes a moment to reach every server, and the ids make a second try harmless.
    await send().catch(() => sleep(1000).then(send));
    await jsm.streams.purge(holding, { seq: (page.at(-1)?.seq ?? 0) + 1 });
    jobs += page.length;
  }
  await jsm.streams.delete(holding);
  return { repaired: true, jobs };
}
