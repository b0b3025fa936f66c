import type { Failure } from '../job/failure.ts';
import { ownHeaders } from '../job/headers.ts';
import type { JobBytes } from '../job/message.ts';
import type { Priority } from '../job/priority.ts';
import { asFraction } from '../job/record.ts';
import type { JobRef } from '../records/claims.ts';
import { decodeText } from '../text/text.ts';
import { Output } from './output.ts';
import type { SlotTable } from './slot-table.ts';

/** One attempt at a job, as a handler sees it. */
export interface Job {
  readonly id: string;
  readonly stream: string;
  readonly priority: Priority;
  /** 1 for the first run. */
  readonly attempt: number;
  /** The bytes that were submitted. */
  readonly data: Uint8Array;
  /** The submitter's own headers. */
  readonly headers: Record<string, string>;
  /** From 0 to one less than the concurrency. No two running jobs share one. */
  readonly slot: number;
  /** Aborts when the job must stop: it timed out, was cancelled or handed back, or its lease is lost. */
  readonly signal: AbortSignal;
  json<Body = unknown>(): Body;
  /** Says how far it has come, from 0 to 1. Call it as often as you like. */
  progress(fraction: number): void;
  /** Adds to the attempt's output, whose end is kept in the job's record. */
  log(line: string): void;
}

/** Return when the job is done, with its result if it has one. Throw to have it retried, or throw a `PermanentError` to dead-letter it. */
export type Handler = (job: Job) => unknown;

/** The job itself is at fault, so another attempt would fail too. */
export class PermanentError extends Error {
  override name = 'PermanentError';
}

/** This machine could not begin the job, which costs the job no attempt. */
export class CannotStartError extends Error {}

/** What is known of a command that failed. It travels as the `cause` of the handler's error. */
export class CommandExit {
  readonly facts: Pick<Failure, 'exitCode' | 'signal'>;

  constructor(facts: Pick<Failure, 'exitCode' | 'signal'>) {
    this.facts = facts;
  }
}

export type StopReason = 'timeout' | 'lost' | 'handed-back';

const STOP_MESSAGES: Record<StopReason, string> = {
  timeout: "The job has run past its stream's timeout.",
  lost: 'The job was cancelled, or is no longer held by this worker.',
  'handed-back': 'The worker is stopping.',
};

export class RunningJob implements Job {
  readonly id: string;
  readonly stream: string;
  readonly priority: Priority;
  stoppedBy: StopReason | undefined;
  // Made on first use, since it costs more than the rest of a short job.
  private controller: AbortController | undefined;
  readonly bytes: JobBytes;
  readonly attempt: number;
  readonly slot: number;

  readonly ticket: string;
  private readonly table: SlotTable;
  private kept: Output | undefined;
  /** Set once its slot may be another job's. */
  isOver = false;

  constructor(ref: JobRef, bytes: JobBytes, attempt: number, slot: number, table: SlotTable) {
    this.table = table;
    this.ticket = ref.ticket;
    this.bytes = bytes;
    this.attempt = attempt;
    this.slot = slot;
    this.id = ref.id;
    this.stream = ref.stream;
    this.priority = ref.priority;
  }

  get data(): Uint8Array {
    return this.bytes.body;
  }

  get headers(): Record<string, string> {
    return ownHeaders(this.bytes.header);
  }

  get signal(): AbortSignal {
    return (this.controller ??= new AbortController()).signal;
  }

  json<Body>(): Body {
    return JSON.parse(decodeText(this.data) ?? '') as Body;
  }

  get output(): Output {
    return (this.kept ??= new Output());
  }

  get hasOutput(): boolean {
    return this.kept !== undefined;
  }

  progress(fraction: number): void {
    const checked = asFraction(fraction);
    if (checked !== undefined && !this.isOver) this.table.setProgress(this.slot, checked);
  }

  log(line: string): void {
    this.output.write('stdout', `${line}\n`);
  }

  stop(reason: StopReason): void {
    if (this.stoppedBy === undefined || reason === 'lost') this.stoppedBy = reason;
    (this.controller ??= new AbortController()).abort(new Error(STOP_MESSAGES[reason]));
  }
}
