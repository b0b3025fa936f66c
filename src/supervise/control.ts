import { floorOf } from '../farm/checkpoint.ts';
import { incomingSeqOf, stampOf, type StoredMessage, ticketOf } from '../job/message.ts';
import { isOpen, isSettled, type JobRecord } from '../job/record.ts';
import { getMessages } from '../nats/stored.ts';
import { refOfGone } from '../records/claims.ts';
import { endOfIncoming } from '../records/find-copies.ts';
import { shelvingStep } from '../records/move-plan.ts';
import type { Control, ControlAnswer, ControlQuestion, ControlTally } from '../records/questions.ts';
import type { Loaded } from '../records/sources.ts';
import { sleep } from '../system/async.ts';
import { cancelAsLead } from './cancel.ts';
import { moveRecords } from './move-waiting.ts';
import { surroundingsOf } from './select.ts';
import type { Supervisor } from './supervisor.ts';

const JOBS_A_PAGE = 2048;
/** Jobs that were submitted a moment ago are waited for, since only a routed job can be moved. */
const ROUTED_WITHIN_MS = 2000;

type Verdict = Exclude<keyof ControlTally, 'matched'>;

/** What a control would do with a job, by its record. */
function verdictOf(control: Control, record: JobRecord): Verdict {
  const { state } = record;
  if (control.action === 'retry')
    return isOpen(state) || record.replayedAs ? 'unchanged' : isSettled(record) ? 'changed' : 'skipped';
  if (control.action === 'cancel')
    return isOpen(state) || (state === 'lost' && !record.superseded) ? 'changed' : 'ended';
  if (!isOpen(state)) return 'ended';
  if (control.action === 'priority')
    return (record.wish ?? record.priority) === control.to ? 'unchanged' : record.stored ? 'changed' : 'skipped';
  if ((state === 'held') === (control.action === 'hold')) return 'unchanged';
  return !record.stored ? 'skipped' : state === 'running' ? 'running' : 'changed';
}

/** Those that are still the newest of their id, each with its letter or its job in the history. */
async function retriable(
  { broker, records }: Supervisor,
  jobs: JobRecord[],
): Promise<{ loaded: Loaded[]; superseded: number }> {
  const newest = await records.find(
    jobs.map(({ id }) => id),
    1,
  );
  const own = jobs.filter(({ ticket }, index) => newest[index]?.[0]?.ticket === ticket);
  const sorted = (seqs: number[]): number[] => seqs.filter(Boolean).toSorted((a, b) => a - b);
  const letters = await getMessages(broker, broker.names.deadLetters, sorted(own.map(({ letter = 0 }) => letter)));
  const letterOf = ({ letter = 0, ticket }: JobRecord): StoredMessage | undefined =>
    [letters.get(letter)].find((found) => found && ticketOf(found) === ticket);
  const history = await getMessages(
    broker,
    broker.names.incoming,
    sorted(own.map((record) => (letterOf(record) ? 0 : incomingSeqOf(record.ticket)))),
  );
  const loaded = own.flatMap((record): Loaded | [] => {
    const [letter, accepted] = [letterOf(record), history.get(incomingSeqOf(record.ticket))];
    const source = letter ?? (accepted && stampOf(accepted) === record.ticket ? accepted : undefined);
    const job = { ...refOfGone(record), seq: source?.seq ?? 0, time: source?.time ?? '' };
    return source ? { source, step: { kind: 'replay', job, edits: [], destination: '', isGone: !letter } } : [];
  });
  return { loaded, superseded: jobs.length - own.length };
}

/** Returns how many it changed. The others have started or ended meanwhile. */
async function shelve(supervisor: Supervisor, control: Control, jobs: JobRecord[]): Promise<number> {
  const { writer, records } = supervisor;
  const { rules } = supervisor.farm();
  const to = control.action === 'priority' ? control.to : undefined;
  const cause = to ? 'prioritised' : control.action === 'hold' ? 'held' : 'released';
  const moved = new Set<string>();
  // A running job, or one whose retry is not due, gets its new priority for its next attempt.
  const movable = jobs.filter(
    ({ state, priority }) => !to || (state !== 'running' && state !== 'retrying' && priority !== to),
  );
  for (const [stream, own] of Map.groupBy(movable, (record) => record.stream ?? ''))
    for (const { job } of await moveRecords(supervisor, stream, own, (ref, message) =>
      shelvingStep(cause, ref, message, rules, to),
    ))
      moved.add(job.ticket);
  const missed = jobs.filter(({ ticket }) => !moved.has(ticket));
  if (to) for (const { id, ticket } of missed) writer.events.add({ kind: 'wished', id, ticket, priority: to });
  await records.catchUp();
  const now = await records.index.call(
    'withTickets',
    missed.map(({ ticket }) => ticket),
  );
  if (to) return moved.size + now.filter((record) => record && isOpen(record.state)).length;
  // A fair stream may have given some their turn since they were selected.
  const again = now.flatMap((record, index) =>
    record && record.seq !== missed[index]?.seq && verdictOf(control, record) === 'changed' ? record : [],
  );
  return moved.size + (again.length > 0 ? await shelve(supervisor, control, again) : 0);
}

async function act(
  supervisor: Supervisor,
  question: ControlQuestion,
  jobs: JobRecord[],
  tally: ControlTally,
): Promise<void> {
  const { action, dryRun } = question;
  if (action === 'retry') {
    await supervisor.mover.exclusively(async (move) => {
      const { loaded, superseded } = await retriable(supervisor, jobs);
      tally.changed = dryRun ? loaded.length : (await move(loaded)).length;
      tally.unchanged += superseded;
      tally.skipped += jobs.length - superseded - tally.changed;
    });
  } else if (dryRun) {
    tally.changed = jobs.length;
  } else if (action === 'cancel') {
    const results = await cancelAsLead(
      supervisor,
      [...new Set(jobs.map(({ id }) => id))],
      new Set(jobs.map(({ ticket }) => ticket)),
    );
    tally.changed = results.reduce((sum, { cancelled }) => sum + cancelled.length, 0);
    tally.ended += jobs.length - tally.changed;
  } else {
    tally.changed = await shelve(supervisor, question, jobs);
    tally[action === 'hold' ? 'running' : 'ended'] += jobs.length - tally.changed;
  }
}

/** The last sequence of the incoming stream, once routing has passed it or has had its time. */
export async function untilRouted(supervisor: Supervisor): Promise<number> {
  const { seq } = await endOfIncoming(supervisor.broker);
  for (
    const until = performance.now() + ROUTED_WITHIN_MS;
    floorOf(supervisor.checkpoint()) < seq && performance.now() < until;
  )
    await sleep(10);
  return seq;
}

/** Carries out one page of a control, oldest jobs first. */
export async function controlPage(supervisor: Supervisor, question: ControlQuestion): Promise<ControlAnswer> {
  const { index } = supervisor.records;
  const { filter, after, through = await untilRouted(supervisor) } = question;
  const around = await surroundingsOf(supervisor, filter, false);
  const page = (
    await index.call('select', filter, around, { limit: JOBS_A_PAGE, after, through, oldestFirst: true })
  ).map(({ record }) => record);
  const isLast = page.length < JOBS_A_PAGE;
  const total = after ? undefined : isLast ? page.length : await index.call('count', filter, around);
  const tally: ControlTally = { matched: page.length, changed: 0, unchanged: 0, ended: 0, running: 0, skipped: 0 };
  const verdicts = Map.groupBy(page, (record) => verdictOf(question, record));
  for (const [verdict, own] of verdicts) if (verdict !== 'changed') tally[verdict] = own.length;
  const chosen = verdicts.get('changed');
  if (chosen) await act(supervisor, question, chosen, tally);
  return { tally, total, through, after: isLast ? undefined : page.at(-1)?.ticket };
}
