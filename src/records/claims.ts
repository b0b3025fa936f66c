import type { Broker } from '../farm/broker.ts';
import type { FailureReport } from '../job/failure.ts';
import { HEADER, headerValue } from '../job/headers.ts';
import type { Place } from '../job/lifecycle.ts';
import { jobIdOf, stampOf, type StoredMessage, ticketOf } from '../job/message.ts';
import { type Priority, priorityOfSubject } from '../job/priority.ts';
import type { Attempt, JobRecord, JobState } from '../job/record.ts';
import { Bucket, type Entry, recordIn } from '../nats/bucket.ts';
import { isStorageFull } from '../nats/errors.ts';
import { readPage } from '../nats/stored.ts';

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
 * Who may decide the fate of one message. It changes only by compare-and-set, and only through `Claims`. A job that
 * succeeds quickly at its first try never has one.
 *
 * A worker starts the job only from `running` or `retrying`. With `waiting`, the job is being moved, and waits elsewhere.
 * With `dead`, its letter is yet to be written.
 */
export interface Claim {
  job: JobRef;
  state: Extract<JobState, 'waiting' | 'running' | 'retrying' | 'done' | 'cancelled' | 'dead'>;
  /** Attempts used, the running one included. */
  attempt: number;
  /** The broker's count of deliveries when `attempt` was written. */
  delivery: number;
  worker?: string;
  host?: string;
  startedAt?: number;
  retryAt?: number;
  /** Its worker has been silent for a lease. It may still take the job up again, unless another has. */
  lapsed?: boolean;
  /** The hosts on which it has failed. */
  failedOn?: string[];
  /** A worker of such a host holds this delivery without running it, for another host to take. */
  offered?: boolean;
  /** For the dead letter: one line for each of the last attempts that went wrong. */
  history: string[];
  report?: FailureReport;
}

/** Long enough to tell a worker that was cut off what became of its job. */
const FINISHED_TTL_SECONDS = 3600;
const CLAIMS_A_PAGE = 1024;
const HOLDER_ANSWERS_WITHIN_MS = 2000;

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

export function canStart({ state }: Claim): boolean {
  return state === 'running' || state === 'retrying';
}

/** Every delivery that the claim does not explain counts as an attempt: a crash, or a plain client's try. */
export function attemptsUsed(job: JobRef, claim: Claim | undefined, deliveries: number): number {
  return claim ? claim.attempt + Math.max(0, deliveries - claim.delivery) : job.earlierAttempts + deliveries;
}

/** `claim` in another state and held by no worker, for a job that may have none yet. */
export function released(state: Claim['state'], job: JobRef, claim: Claim | undefined): Claim {
  const fresh = { job, attempt: job.earlierAttempts, delivery: 0, history: [] };
  return { ...fresh, ...claim, state, worker: undefined, lapsed: undefined, offered: undefined };
}

/** The attempt that a claim is about. */
export function attemptOf({ attempt, host, startedAt = 0 }: Claim): Attempt {
  return { attempt, host, startedAt };
}

export function eventAbout({ id, ticket, stream, seq }: JobRef): Place & { id: string; ticket: string } {
  return { id, ticket, stream, seq };
}

const keyOf = (job: JobRef): string => `${job.stream}.${stampOf(job)}`;

export class Claims {
  private readonly broker: Broker;
  private readonly bucket: Bucket;

  private readonly isPools: boolean;

  /** A pool may read only its own claims, and so from any replica. */
  constructor(broker: Broker, isPools = false) {
    this.isPools = isPools;
    this.broker = broker;
    this.bucket = new Bucket(broker, broker.names.runsBucket);
  }

  get(job: JobRef): Promise<Entry<Claim | undefined>> {
    return this.bucket[this.isPools ? 'getFromAny' : 'get']<Claim>(keyOf(job), 'job');
  }

  /**
   * The new revision, or undefined when someone else has written since `revision`. Only ended jobs free a full store,
   * so then it stores nothing and gives `revision` back, and the work goes on by the broker's lease alone.
   */
  async put(claim: Claim, revision: number): Promise<number | undefined> {
    const ttlSeconds = canStart(claim) || claim.state === 'dead' ? undefined : FINISHED_TTL_SECONDS;
    try {
      return await this.bucket.put(keyOf(claim.job), claim, { expect: revision, ttlSeconds });
    } catch (error) {
      if (isStorageFull(error)) return revision;
      throw error;
    }
  }

  /** Applies `change` to the newest claim until it sticks, and returns both. `change` gives undefined to leave it. */
  async change(
    job: JobRef,
    change: (claim: Claim | undefined) => Claim | undefined | Promise<Claim | undefined>,
  ): Promise<{ before: Claim | undefined; after: Claim | undefined }> {
    for (;;) {
      const { value: before, revision } = await this.get(job);
      const after = await change(before);
      if (!after || (await this.put(after, revision)) !== undefined) return { before, after };
    }
  }

  /** Asks the claim's worker whether it still runs the job, and tells it of a delivery that was no attempt. */
  async isHeld({ job, state, worker, lapsed }: Claim, delivery = 0): Promise<boolean> {
    if ((state !== 'running' && !lapsed) || worker === undefined) return false;
    const subject = this.broker.names.holder(job.stream, worker);
    return (await this.broker.ask(subject, { seq: job.seq, delivery }, HOLDER_ANSWERS_WITHIN_MS)) === true;
  }

  /** The claims from sequence `from` on, and where the next page starts if there may be one. */
  async page(from: number): Promise<{ claims: Claim[]; revisions: number[]; next: number | undefined }> {
    const page = await readPage(this.broker, this.bucket.stream, from, '>', CLAIMS_A_PAGE);
    const last = page.at(-1);
    const found = page.flatMap((message) => {
      const claim = recordIn<Claim>(message, 'job');
      return claim ? { claim, revision: message.seq } : [];
    });
    return {
      claims: found.map(({ claim }) => claim),
      revisions: found.map(({ revision }) => revision),
      next: last && last.seq + 1,
    };
  }

  async *all(): AsyncGenerator<Claim> {
    for (let from: number | undefined = 1; from !== undefined;) {
      const { claims, next } = await this.page(from);
      yield* claims;
      from = next;
    }
  }
}

/** What a job's record says of its place, for when its message is gone. */
export function refOfGone({ id, ticket, stream = '', seq = 0, priority = 'normal', attempts }: JobRecord): JobRef {
  return {
    id,
    ticket,
    stream,
    seq,
    priority,
    time: '0',
    earlierAttempts: attempts.findLast(({ outcome }) => outcome === 'failed')?.attempt ?? 0,
  };
}
