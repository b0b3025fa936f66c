import { acceptedMillisOf } from '../job/message.ts';
import { type Attempt, historyOf, type JobRecord } from '../job/record.ts';

const timeOf = (millis: number | undefined): string | undefined =>
  millis === undefined ? undefined : new Date(millis).toISOString();

/** A job's record as users see it. */
export interface JobView extends Pick<
  JobRecord,
  'id' | 'state' | 'stream' | 'priority' | 'route' | 'revision' | 'progress' | 'result' | 'reason' | 'detail'
> {
  ticket?: string;
  acceptedAt?: string;
  endedAt?: string;
  /** The number and host of its last attempt. */
  attempt?: number;
  host?: string;
  attempts?: (Omit<Attempt, 'startedAt' | 'endedAt'> & { startedAt?: string; endedAt?: string })[];
  /** Its attempts and moves, a line each. */
  history?: string[];
}

export function viewOf(record: JobRecord): JobView {
  const { id, ticket, state, stream, priority, route, revision, reason, detail, attempts } = record;
  const last = attempts.at(-1);
  return {
    id,
    ticket,
    state,
    stream,
    priority: record.wish ?? priority,
    route,
    revision,
    acceptedAt: timeOf(acceptedMillisOf(ticket)),
    endedAt: timeOf(record.endedAt),
    progress: record.progress,
    result: record.result,
    reason,
    detail,
    attempt: last?.attempt,
    host: last?.host,
    attempts: attempts.map((attempt) => ({
      ...attempt,
      startedAt: timeOf(attempt.startedAt),
      endedAt: timeOf(attempt.endedAt),
    })),
    history: historyOf(record),
  };
}
