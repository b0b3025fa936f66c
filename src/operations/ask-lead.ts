import type { Broker } from '../farm/broker.ts';
import { requireCurrentLayout } from '../farm/layout.ts';
import { FarmError, UnreachableError, UsageError } from '../job/errors.ts';
import type { Question } from '../job/names.ts';
import type { JobRecord } from '../job/record.ts';
import { type Answer, JOBS_A_QUESTION } from '../records/questions.ts';
import { scanRecords } from '../records/scan-records.ts';
import { endsWithin, sleep, slicesOf } from '../system/async.ts';

/** Long enough for a new lead to build its index. */
const ANSWERS_WITHIN_MS = 120_000;

/** The lead router's answer, through a change of the lead. Undefined when no router is running. */
export async function askLead<Result>(broker: Broker, question: Question, sent: object): Promise<Result | undefined> {
  for (const until = performance.now() + ANSWERS_WITHIN_MS; performance.now() < until; await sleep(100)) {
    const asking = broker.ask<Result>(broker.names.ask(question), sent, ANSWERS_WITHIN_MS);
    // A lead that is merely slow still names its term.
    const lead = (): Promise<string | undefined> => broker.ask<string>(broker.names.ask('term'), {}, 3000);
    const first = (await endsWithin(asking, 500)) ? undefined : await lead();
    if (first !== undefined) while (!(await endsWithin(asking, 1000)) && (await lead()) === first);
    const answer = (await endsWithin(asking, 0)) ? await asking : undefined;
    if (answer !== undefined || !(await broker.hasRouter())) return answer;
  }
  throw new UnreachableError('The router did not answer in time. Its log may say why.');
}

/** Each id's jobs, newest first: from the lead's index, or with no router by the same fold over a scan. */
export async function findRecords(broker: Broker, ids: string[], most: number): Promise<JobRecord[][]> {
  await requireCurrentLayout(broker);
  const found: JobRecord[][] = [];
  for (const part of slicesOf(ids, JOBS_A_QUESTION / 2)) {
    const answer = await askLead<JobRecord[][]>(broker, 'records', { ids: part, most });
    if (!answer) return scanRecords(broker, ids, most);
    found.push(...answer);
  }
  return found;
}

export function valueOf<Value>(answer: Answer<Value>): Value {
  if ('error' in answer) throw new (answer.isMisuse ? UsageError : FarmError)(answer.error);
  return answer.value;
}

export const noRouter = (): FarmError =>
  new FarmError('No router is running, and only a router can answer that. Start "render-router serve".');

/** For what only a router can do. */
export async function askRouter<Value>(broker: Broker, question: Question, sent: object): Promise<Value> {
  const answer = await askLead<Answer<Value>>(broker, question, sent);
  if (!answer) throw noRouter();
  return valueOf(answer);
}
