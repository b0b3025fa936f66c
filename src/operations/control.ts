import type { Broker } from '../farm/broker.ts';
import { UsageError } from '../job/errors.ts';
import { isPriority, type Priority } from '../job/priority.ts';
import type { Cancellation } from '../records/cancel.ts';
import {
  type Control,
  type ControlAnswer,
  type ControlQuestion,
  type ControlTally,
  JOBS_A_QUESTION,
} from '../records/questions.ts';
import { slicesOf } from '../system/async.ts';
import { quote } from '../text/text.ts';
import { askRouter, findRecords } from './ask-lead.ts';
import { cancelIds } from './cancel.ts';
import { filterOf, isNarrowed, requireSelection, type Selection } from './selection.ts';

export interface ControlOptions {
  /** Counts, and changes nothing. */
  dryRun?: boolean;
  onProgress?: (done: number, total: number) => void;
}

export interface ControlResult extends ControlTally {
  dryRun: boolean;
  /** The given ids that no job has. */
  unknown: string[];
  /** For `cancel` by ids alone, what each was doing. */
  jobs?: Cancellation[];
}

const NOTHING: ControlTally = { matched: 0, changed: 0, unchanged: 0, ended: 0, running: 0, skipped: 0 };

export function priorityOf(text: string): Priority {
  const priority = text.trim().toLowerCase();
  if (isPriority(priority)) return priority;
  throw new UsageError(`A priority is high, normal or low, not ${quote(text)}.`);
}

/** By ids alone, this needs no router. */
async function cancelByIds(broker: Broker, ids: string[]): Promise<ControlResult> {
  const jobs = await cancelIds(broker, ids);
  const changed = jobs.reduce((sum, { cancelled }) => sum + cancelled.length, 0);
  const ended = jobs.filter(({ known, cancelled }) => known && cancelled.length === 0).length;
  return {
    ...NOTHING,
    matched: changed + ended,
    changed,
    ended,
    dryRun: false,
    unknown: jobs.flatMap(({ id, known }) => (known ? [] : id)),
    jobs,
  };
}

/** Changes the selected jobs a page at a time, oldest first. Cut off, it leaves each job whole, and can be repeated. */
export async function control(
  broker: Broker,
  what: Control,
  selection: Selection,
  { dryRun = false, onProgress }: ControlOptions = {},
): Promise<ControlResult> {
  requireSelection(selection);
  const { ids } = selection;
  if (what.action === 'cancel' && ids && !dryRun && !isNarrowed({ ...selection, ids: undefined }))
    return cancelByIds(broker, ids);
  const found = ids ? await findRecords(broker, ids, 1) : [];
  const result: ControlResult = { ...NOTHING, dryRun, unknown: ids?.filter((_, index) => !found[index]?.length) ?? [] };
  const filter = filterOf(selection);
  for (const some of ids ? slicesOf(ids, JOBS_A_QUESTION) : [undefined]) {
    let page: Omit<ControlAnswer, 'tally'> = {};
    do {
      const question: ControlQuestion = {
        ...what,
        filter: { ...filter, ids: some },
        dryRun,
        after: page.after,
        through: page.through,
      };
      const { tally, after, through, total = page.total } = await askRouter<ControlAnswer>(broker, 'control', question);
      for (const [name, jobs] of Object.entries(tally) as [keyof ControlTally, number][]) result[name] += jobs;
      page = { after, through, total };
      onProgress?.(result.matched, Math.max(result.matched, ids?.length ?? total ?? 0));
    } while (page.after);
  }
  return result;
}
