import { floorOf } from '../farm/checkpoint.ts';
import { settingsOf } from '../farm/pool.ts';
import { messageOf, UsageError } from '../job/errors.ts';
import { acceptedMillisOf, incomingSeqOf, millisOf } from '../job/message.ts';
import { NAME_PATTERN, type Question } from '../job/names.ts';
import { Refusal } from '../job/reasons.ts';
import { isSettled, type JobRecord, outlineOf, withoutOutput } from '../job/record.ts';
import { explained } from '../nats/errors.ts';
import { getMessages } from '../nats/stored.ts';
import {
  type Answer,
  type ControlQuestion,
  type End,
  ENDS_WITHIN_MS,
  type JobNews,
  JOBS_A_QUESTION,
  type JobsQuestion,
  type Peers,
  type Receipted,
  type Submission,
} from '../records/questions.ts';
import { Recent } from '../system/recent.ts';
import { cancelAsLead } from './cancel.ts';
import { controlPage } from './control.ts';
import { answerJobs } from './select.ts';
import type { Supervisor } from './supervisor.ts';

const UNKNOWN: End = { outcome: 'unknown', detail: 'It is no longer in the history.' };
const DETAIL_CHARACTERS = 400;
const HOSTS_NAMED = 32;
const NEVER_MS = Number.MAX_SAFE_INTEGER;

function endOf({ state, reason = 'failed', detail, result }: JobRecord): End {
  const outcome = state === 'done' || state === 'cancelled' || state === 'lost' ? state : reason;
  return { outcome, detail: detail?.slice(0, DETAIL_CHARACTERS), result };
}

/** Each job's record, as the index has it now. Undefined for one that is not routed yet, and null for one that has none any more. */
async function recordsAt(supervisor: Supervisor, jobs: Receipted[]): Promise<(JobRecord | null | undefined)[]> {
  const { records } = supervisor;
  const checkpoint = records.levelCheckpoint;
  const found = await records.index.call(
    'acceptedAt',
    jobs.map(([seq]) => seq),
  );
  return jobs.map(([seq, id], index) => {
    const record = found[index];
    // A recreated incoming stream uses its sequences again.
    const isOfThisStream =
      record &&
      (seq <= (checkpoint?.base ?? 0) || acceptedMillisOf(record.ticket) >= Date.parse(checkpoint?.journal ?? '') - 1);
    const isCurrent = isOfThisStream && (id === '' || record.id === id);
    return isCurrent ? record : seq <= floorOf(checkpoint) ? null : undefined;
  });
}

async function newsOf(supervisor: Supervisor, jobs: Receipted[]): Promise<JobNews> {
  const found = await recordsAt(supervisor, jobs);
  const news: JobNews = { ends: [], progress: [] };
  let room = supervisor.broker.maxPayload / 2;
  for (const [index, [seq]] of jobs.entries()) {
    let record = found[index];
    // A replay goes on as a later job.
    while (record?.replayedAs) [record] = await recordsAt(supervisor, [[record.replayedAs, '']]);
    if (record === null || (record && isSettled(record))) {
      const end = record ? endOf(record) : UNKNOWN;
      if (news.ends.push([seq, end]) && (room -= Buffer.byteLength(JSON.stringify(end))) < 0) break;
    } else if (record?.progress) news.progress.push([seq, record.progress]);
  }
  return news;
}

/** If none of these jobs has ended, it first waits a while for one. */
async function ends(supervisor: Supervisor, jobs: Receipted[], waits: boolean): Promise<JobNews> {
  using watch = supervisor.records.watchers.watch(
    jobs.map(([seq]) => seq),
    ENDS_WITHIN_MS,
  );
  // Most questions find no end, and then cost the broker nothing.
  const glance = await newsOf(supervisor, jobs);
  if (glance.ends.length === 0 && !(waits && (await watch.hasNews))) return glance;
  await supervisor.records.catchUp();
  return newsOf(supervisor, jobs);
}

function peersOf({ workers }: Supervisor, stream: string): Peers {
  const pool = workers.members().filter((worker) => worker.stream === stream);
  const able = Map.groupBy(
    pool.filter(({ slots, takesOffers }) => slots > 0 && takesOffers),
    ({ host }) => host,
  );
  const hosts = [...able].map(([host, own]) => ({
    host,
    doneMsAgo: Math.min(...own.map(({ doneMsAgo = NEVER_MS }) => doneMsAgo)),
  }));
  return { workers: pool.length, hosts: hosts.toSorted((a, b) => a.doneMsAgo - b.doneMsAgo).slice(0, HOSTS_NAMED) };
}

/** For each job that the broker called a duplicate, or with a sequence of 0 each digest, the newest such submission. */
async function submissions(
  supervisor: Supervisor,
  jobs: [seq: number, digest: string][],
): Promise<(Submission | null)[]> {
  const { broker, records } = supervisor;
  const { rules } = supervisor.farm();
  const hasFirsts = jobs.some(([seq]) => seq > 0);
  if (hasFirsts) await records.catchUp();
  const firsts = hasFirsts
    ? await recordsAt(
        supervisor,
        jobs.map(([seq]) => [seq, '']),
      )
    : [];
  const repeats = await records.index.call(
    'repeats',
    jobs.map(([, digest]) => digest),
    broker.now() - rules.farm.duplicateWindowMs,
  );
  const unrouted = jobs.flatMap(([seq], index) => (seq > 0 && firsts[index] === undefined ? seq : []));
  const waiting = await getMessages(
    broker,
    broker.names.incoming,
    unrouted.toSorted((a, b) => a - b),
  );
  return jobs.map(([seq], index): Submission | null => {
    const [repeat, message] = [repeats[index], waiting.get(seq)];
    const record = repeat && incomingSeqOf(repeat.ticket) > seq ? repeat : firsts[index];
    if (record) {
      const { ticket, state, priority } = record;
      return { seq: incomingSeqOf(ticket), state, priority, ageMs: broker.now() - acceptedMillisOf(ticket) };
    }
    if (!message) return seq > 0 ? { seq, state: 'unknown', ageMs: Number.MAX_SAFE_INTEGER } : null;
    const { outcome } = rules.decide(message);
    return {
      seq,
      state: 'not-routed',
      priority: outcome instanceof Refusal ? undefined : outcome.priority,
      ageMs: broker.now() - millisOf(message.time),
    };
  });
}

/** Answers questions about jobs until the lead's term ends. */
export function answerQuestions(supervisor: Supervisor): void {
  const { broker, records, signal } = supervisor;
  const answer = (question: Question, listener: (sent: Record<string, unknown>) => unknown): void =>
    broker.listen(broker.names.ask(question), signal, listener);
  const listed = <Item>(items: unknown): Item[] => (items as Item[]).slice(0, JOBS_A_QUESTION);
  const pairs = (jobs: unknown): [number, string][] =>
    listed<unknown[]>(jobs).map(([seq, text]) => [Number(seq) || 0, String(text)]);
  const texts = (ids: unknown): string[] => listed(ids).map(String);

  answer('ends', ({ jobs, waits }) => ends(supervisor, pairs(jobs), waits === true));
  const peers = new Map<string, Recent<Peers>>();
  answer('peers', ({ stream }) => {
    const name = String(stream);
    settingsOf(supervisor.farm(), name);
    // A large pool shares one answer.
    const known = peers.getOrInsertComputed(name, () => new Recent(() => Promise.resolve(peersOf(supervisor, name))));
    return known.get(supervisor.workers.size > 100 ? 1000 : 0);
  });
  answer('states', ({ jobs }) => submissions(supervisor, pairs(jobs)));
  answer('records', async ({ ids, most }) => {
    const found = await records.find(texts(ids), Number(most) || 1);
    const [newest] = found.length === 1 ? (found[0] ?? []) : [];
    if (newest?.stored && newest.parked === 'turn')
      Object.assign(newest, { turnsAhead: await records.index.call('turnsAhead', newest) });
    // Only one record can be whole within the broker's limit of size.
    return found.map((own) =>
      own.map((record, index) => (index === 0 && found.length === 1 ? record : outlineOf(record))),
    );
  });
  answer('follow', async ({ id }) => {
    const [[record] = []] = await records.find([String(id)], 1);
    return record ? withoutOutput(record) : null;
  });
  const told = <Value>(work: Promise<Value>): Promise<Answer<Value> | undefined> =>
    work.then(
      (value) => ({ value }),
      (error: unknown) =>
        signal.aborted ? undefined : { error: messageOf(explained(error)), isMisuse: error instanceof UsageError },
    );
  answer('cancel', ({ ids }) => told(cancelAsLead(supervisor, texts(ids))));
  answer('jobs', (question) => told(answerJobs(supervisor, question as unknown as JobsQuestion)));
  answer('control', (question) => told(controlPage(supervisor, question as unknown as ControlQuestion)));
  answer('workers', ({ after = '' }) => {
    const workers = supervisor.workers
      .members()
      .filter(({ id }) => id > String(after))
      .toSorted((a, b) => (a.id < b.id ? -1 : 1));
    let room = broker.maxPayload / 2;
    return {
      now: broker.now(),
      workers: workers.filter((worker, index) => (room -= JSON.stringify(worker).length) > 0 || index === 0),
    };
  });
  answer('output', async ({ id, from }) => {
    const worker = supervisor.workers.members().find(({ jobs }) => jobs.some((job) => job.id === id));
    const subject = worker && NAME_PATTERN.test(worker.id) && broker.names.output(worker.stream, worker.id);
    return (subject && (await broker.ask(subject, { id, from }, 2000))) || null;
  });
}
