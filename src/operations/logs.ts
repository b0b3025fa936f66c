import type { Broker } from '../farm/broker.ts';
import { NotFoundError } from '../job/errors.ts';
import { OUTPUT_CHARACTERS } from '../job/failure.ts';
import { isOpen, type JobRecord, type JobState } from '../job/record.ts';
import type { LiveOutput } from '../records/questions.ts';
import { sleep } from '../system/async.ts';
import { quote } from '../text/text.ts';
import { findRecords } from './ask-lead.ts';

const FOLLOW_EVERY_MS = 200;

export interface JobLog {
  id: string;
  state: JobState;
  /** Absent while the job has had none. */
  attempt?: number;
  /** The end of that attempt's output. */
  text: string;
}

async function recordOf(broker: Broker, id: string): Promise<JobRecord> {
  const [[record] = []] = await findRecords(broker, [id], 1);
  if (!record) throw new NotFoundError(`No job ${quote(id)} is open, dead or in the history.`);
  return record;
}

const liveOutput = async (broker: Broker, { id }: JobRecord, from: number): Promise<LiveOutput | undefined> =>
  (await broker.ask<LiveOutput | null>(broker.names.ask('output'), { id, from }, 4000)) ?? undefined;

/** By default the last attempt's, also while it runs. */
export async function logOf(broker: Broker, id: string, number?: number): Promise<JobLog> {
  const record = await recordOf(broker, id);
  const attempt = record.attempts.findLast((each) => number === undefined || each.attempt === number);
  if (!attempt && number !== undefined) throw new NotFoundError(`${id} has had no attempt ${number}.`);
  const text = attempt && !attempt.outcome ? (await liveOutput(broker, record, 0))?.text : attempt?.output;
  return { id, state: record.state, attempt: attempt?.attempt, text: text ?? '' };
}

/** What is new in `end`, a run's last lines, to someone who has seen `shown`. */
function unseen(shown: string, end: string): string {
  const lines = end.split(/(?<=\n)/);
  const seen = lines.findLastIndex(
    (line, index) => shown.endsWith(line) && (index === 0 || shown.endsWith(`${lines[index - 1]}${line}`)),
  );
  return lines.slice(seen + 1).join('');
}

/** A job's output as it comes, from its last attempt through any later ones, until it has ended. */
export async function* followLog(broker: Broker, id: string, signal?: AbortSignal): AsyncGenerator<string> {
  let run: { startedAt: number; next: number; shown: string; isOver: boolean } | undefined;
  for (; !signal?.aborted; await sleep(FOLLOW_EVERY_MS, signal)) {
    const record = await recordOf(broker, id);
    for (const { startedAt, outcome, output = '' } of run ? record.attempts : record.attempts.slice(-1)) {
      if (!run || startedAt > run.startedAt) run = { startedAt, next: 0, shown: '', isOver: false };
      if (startedAt < run.startedAt || run.isOver) continue;
      const live = outcome ? undefined : await liveOutput(broker, record, run.next);
      const text = outcome ? unseen(run.shown, output) : (live?.text ?? '');
      run = {
        startedAt,
        next: live?.next ?? run.next,
        shown: (run.shown + text).slice(-OUTPUT_CHARACTERS * 2),
        isOver: outcome !== undefined,
      };
      if (text) yield text;
    }
    if (!isOpen(record.state)) return;
  }
}
