import type { FailureReport } from '../job/failure.ts';
import { HEADER, headerValue } from '../job/headers.ts';
import { jobIdOf, stampOf, type StoredMessage, ticketOf } from '../job/message.ts';
import { type Priority, priorityOfSubject } from '../job/priority.ts';
import { Bucket, type Entry, recordIn } from './bucket.ts';
import type { Broker } from './connect.ts';
import { scan, streamInfo } from './stored.ts';

/** One message of a tier stream. */
export interface JobRef {
  stream: string;
  seq: number;
  time: string;
  id: string;
  ticket: string;
  priority: Priority;
  /** Attempts used before the job was put in this place. */
  earlierAttempts: number;
}

/**
 * Who holds a job and what it has been through. It changes only by compare-and-set, so one party at a time decides
 * the job's fate. A job that succeeds quickly at its first try never has one.
 *
 * `running` and `retrying` are open. `done`, `cancelled`, `failed` (awaiting the dead-letter stream) and `moving`
 * are closed: no worker starts the job from there.
 */
export interface Run {
  job: JobRef;
  state: 'running' | 'retrying' | 'done' | 'cancelled' | 'failed' | 'moving';
  /** Attempts used, the running one included. */
  attempt: number;
  /** The broker's count of deliveries when `attempt` was written. */
  delivery: number;
  worker?: string;
  host?: string;
  startedAt?: number;
  retryAt?: number;
  /** One line for each of the last attempts that went wrong. */
  history: string[];
  report?: FailureReport;
  /** Which kind of move has claimed it. Only that kind may take the move up again. */
  mover?: 'plan' | 'requeue';
}

/** Long enough to tell a worker that was cut off what became of its job. */
const FINISHED_TTL_SECONDS = 3600;
const HOLDER_ANSWERS_WITHIN_MS = 1000;

export function refOf(stream: string, message: StoredMessage): JobRef {
  return {
    stream,
    seq: message.seq,
    time: message.time,
    id: jobIdOf(message),
    ticket: ticketOf(message),
    priority: priorityOfSubject(message.subject),
    earlierAttempts: Number(headerValue(message.header, HEADER.attempts)) || 0,
  };
}

export function isOpen({ state }: Run): boolean {
  return state === 'running' || state === 'retrying';
}

/** Every delivery that the record does not explain counts as an attempt: a crash, or a plain client's try. */
export function attemptsUsed(job: JobRef, run: Run | undefined, deliveries: number): number {
  return run ? run.attempt + Math.max(0, deliveries - run.delivery) : job.earlierAttempts + deliveries;
}

/** `run` in another state and held by no worker, for a job that may have no record yet. */
export function runIn(state: Run['state'], job: JobRef, run: Run | undefined): Run {
  return {
    job,
    attempt: job.earlierAttempts,
    delivery: 0,
    history: [],
    ...run,
    state,
    worker: undefined,
    mover: undefined,
  };
}

export class Runs {
  readonly bucket: Bucket;
  private readonly broker: Broker;

  constructor(broker: Broker) {
    this.broker = broker;
    this.bucket = new Bucket(broker, broker.names.runsBucket);
  }

  get(job: JobRef): Promise<Entry<Run | undefined>> {
    return this.bucket.get<Run>(`${job.stream}.${stampOf(job)}`, 'job');
  }

  /** The new revision, or undefined when someone else wrote first. */
  put(run: Run, expect?: number): Promise<number | undefined> {
    const ttlSeconds = isOpen(run) || run.state === 'failed' ? undefined : FINISHED_TTL_SECONDS;
    return this.bucket.put(`${run.job.stream}.${stampOf(run.job)}`, run, { expect, ttlSeconds });
  }

  /** Asks the recorded worker whether it still runs the job, and tells it of a delivery that was no attempt. */
  async isHeld({ job, state, worker }: Run, delivery = 0): Promise<boolean> {
    if (state !== 'running' || worker === undefined) return false;
    const subject = this.broker.names.holder(job.stream, worker);
    return (await this.broker.ask(subject, { seq: job.seq, delivery }, HOLDER_ANSWERS_WITHIN_MS)) === true;
  }
}

/** The open runs of a farm. Each refresh reads only what has changed. */
export class OpenRuns {
  private readonly byKey = new Map<string, Run>();
  private readonly stream: string;
  private read = { created: '', through: 0 };
  private refreshing: Promise<void> | undefined;
  private readonly broker: Broker;

  constructor(broker: Broker) {
    this.broker = broker;
    this.stream = new Runs(broker).bucket.stream;
  }

  all(): Run[] {
    return [...this.byKey.values()];
  }

  refresh(): Promise<void> {
    return (this.refreshing ??= this.readChanges().finally(() => (this.refreshing = undefined)));
  }

  private async readChanges(): Promise<void> {
    const info = await streamInfo(this.broker, this.stream);
    if (info?.created !== this.read.created) this.byKey.clear();
    if (!info) return;
    const from = info.created === this.read.created ? this.read.through + 1 : 1;
    for await (const page of scan(this.broker, this.stream, { from, to: info.state.last_seq })) {
      for (const message of page) {
        const run = recordIn<Run>(message, 'job');
        if (run && (isOpen(run) || run.state === 'failed')) this.byKey.set(message.subject, run);
        else this.byKey.delete(message.subject);
      }
    }
    this.read = { created: info.created, through: info.state.last_seq };
  }
}
