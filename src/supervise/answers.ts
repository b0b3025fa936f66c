import { floorOf } from '../farm/checkpoint.ts';
import { messageOf } from '../job/errors.ts';
import { acceptedMillisOf, incomingSeqOf, millisOf } from '../job/message.ts';
import type { Names } from '../job/names.ts';
import { Refusal } from '../job/reasons.ts';
import { isSettled, type JobRecord, outlineOf } from '../job/record.ts';
import { explained } from '../nats/errors.ts';
import { getMessages } from '../nats/stored.ts';
import { type End, ENDS_WITHIN_MS, JOBS_A_QUESTION, type Receipted, type Submission } from '../records/questions.ts';
import { cancelAsLead } from './cancel.ts';
import type { Supervisor } from './supervisor.ts';

const UNKNOWN: End = { outcome: 'unknown', detail: 'It is no longer in the history.' };
const DETAIL_CHARACTERS = 400;

function endOf({ state, reason = 'failed', detail }: JobRecord): End {
  const outcome = state === 'done' || state === 'cancelled' || state === 'lost' ? state : reason;
  return { outcome, detail: detail?.slice(0, DETAIL_CHARACTERS) };
}

/** Each job's record. Undefined for one that is not routed yet, and null for one that has none any more. */
async function recordsAt(supervisor: Supervisor, jobs: Receipted[]): Promise<(JobRecord | null | undefined)[]> {
  const { records } = supervisor;
  // The checkpoint comes first: a job that it covers is then in the index.
  const checkpoint = supervisor.checkpoint();
  await records.catchUp();
  const found = await records.index.call(
    'acceptedAt',
    jobs.map(([seq]) => seq),
  );
  return jobs.map(([seq, id], index) => {
    const record = found[index];
    // A recreated incoming stream uses its sequences again.
    const isCurrent =
      record &&
      (id === '' || record.id === id) &&
      acceptedMillisOf(record.ticket) >= Date.parse(checkpoint?.journal ?? '') - 1;
    return isCurrent ? record : seq <= floorOf(checkpoint) ? null : undefined;
  });
}

async function endsNow(supervisor: Supervisor, jobs: Receipted[]): Promise<[number, End][]> {
  const found = await recordsAt(supervisor, jobs);
  const ends: [number, End][] = [];
  for (const [index, [seq]] of jobs.entries()) {
    let record = found[index];
    // A replay goes on as a later job.
    while (record?.replayedAs) [record] = await recordsAt(supervisor, [[record.replayedAs, '']]);
    if (record === null || (record && isSettled(record))) ends.push([seq, record ? endOf(record) : UNKNOWN]);
  }
  return ends;
}

/** Those of these jobs that have ended. If none has, it first waits a while for one. */
async function ends(supervisor: Supervisor, jobs: Receipted[], waits: boolean): Promise<[number, End][]> {
  using watch = supervisor.records.watch(
    jobs.map(([seq]) => seq),
    ENDS_WITHIN_MS,
  );
  const found = await endsNow(supervisor, jobs);
  return found.length > 0 || !waits || !(await watch.hasNews) ? found : endsNow(supervisor, jobs);
}

/** For each job that the broker called a duplicate, or with a sequence of 0 each digest, the newest such submission. */
async function submissions(
  supervisor: Supervisor,
  jobs: [seq: number, digest: string][],
): Promise<(Submission | null)[]> {
  const { broker, records } = supervisor;
  const { rules } = supervisor.farm();
  const firsts = jobs.some(([seq]) => seq > 0)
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
  const answer = (question: Parameters<Names['ask']>[0], listener: (sent: Record<string, unknown>) => unknown): void =>
    broker.listen(broker.names.ask(question), signal, listener);
  const listed = <Item>(items: unknown): Item[] => (items as Item[]).slice(0, JOBS_A_QUESTION);
  const pairs = (jobs: unknown): [number, string][] =>
    listed<unknown[]>(jobs).map(([seq, text]) => [Number(seq) || 0, String(text)]);
  const texts = (ids: unknown): string[] => listed(ids).map(String);

  answer('ends', ({ jobs, waits }) => ends(supervisor, pairs(jobs), waits === true));
  answer('states', ({ jobs }) => submissions(supervisor, pairs(jobs)));
  answer('records', async ({ ids, most }) => {
    const found = await records.find(texts(ids), Number(most) || 1);
    // Only one record can be whole within the broker's limit of size.
    return found.map((own) =>
      own.map((record, index) => (index === 0 && found.length === 1 ? record : outlineOf(record))),
    );
  });
  answer('cancel', ({ ids }) =>
    cancelAsLead(supervisor, texts(ids)).then(
      (value) => ({ value }),
      (error: unknown) => (signal.aborted ? undefined : { error: messageOf(explained(error)) }),
    ),
  );
}
