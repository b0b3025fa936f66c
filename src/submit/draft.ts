import { hash, randomUUID } from 'node:crypto';
import { forwarded, type Limits, tooLarge } from '../farm/envelope.ts';
import { FarmError, UsageError } from '../job/errors.ts';
import {
  checkedHeaderLine,
  HEADER,
  headerBlock,
  headerLines,
  isReservedHeader,
  MAX_HEADER_BYTES,
  parseHeaders,
  toWire,
} from '../job/headers.ts';
import type { JobBytes } from '../job/message.ts';
import type { Priority } from '../job/priority.ts';
import { type Reason, Refusal } from '../job/reasons.ts';
import type { Rules } from '../rules/decide.ts';
import { describeSource } from '../rules/source.ts';
import { checkOptionNames } from '../text/suggest.ts';
import { quote } from '../text/text.ts';

/** A value to send as JSON, or the job's own text or bytes. */
export type JobInput = object | string | Uint8Array;

export interface SubmitOptions {
  tier?: string;
  priority?: Priority | number | (string & {});
  headers?: Record<string, string>;
  /** Makes a new job even of one that was just sent. */
  again?: boolean;
  /** For a scheduler's retries: the same job under the same key is stored once, whatever became of it. */
  key?: string;
}

const OPTIONS = ['tier', 'priority', 'headers', 'again', 'key'];

/** Where the active rules send a job. */
export interface Placement {
  id: string;
  stream: string;
  route: string;
  priority: Priority;
}

/** The router would dead-letter this job, so it was not sent. */
export class JobRefusedError extends FarmError {
  override name = 'JobRefusedError';
  readonly reason: Reason;
  readonly detail: string;

  constructor(reason: Reason, detail: string) {
    super(`${reason}: ${detail}`);
    this.reason = reason;
    this.detail = detail;
  }
}

/** More than the router can add to a job. */
const ROOM_FOR_HEADERS = 4096;
const WIDEST_STAMP = { subject: '', seq: Number.MAX_SAFE_INTEGER, time: '0'.repeat(19) };

function headerFor(field: 'tier' | 'priority', { farm }: Rules): string {
  const sources = farm.fields[field]?.from ?? [];
  const source = sources.find((candidate) => 'header' in candidate);
  if (source) return source.header;
  throw new UsageError(
    `This farm reads the ${field} only from ${sources.map(describeSource).join(' or ')}. Set it there.`,
  );
}

/** These differ with each try, and do not make a job another. */
const TRACING = /^trace(?:parent|state):/i;

/** In a fixed order, so that the same headers always give the same digest. */
function headerLinesFor({ tier, priority, headers }: SubmitOptions, rules: Rules): string[] {
  const entries = Object.entries(headers ?? {});
  if (tier !== undefined) entries.push([headerFor('tier', rules), tier]);
  if (priority !== undefined) entries.push([headerFor('priority', rules), String(priority)]);
  const lines = entries.map(([name, value]) => {
    if (isReservedHeader(name))
      throw new UsageError(`The header ${quote(name)} is reserved. Put the job's id in its body.`);
    return checkedHeaderLine(name, value);
  });
  return lines.toSorted();
}

export function bodyOf(input: JobInput): Uint8Array {
  // A copy, since the caller may fill the same bytes again before they are sent.
  if (input instanceof Uint8Array) return Buffer.from(input);
  const text: string | undefined = typeof input === 'string' ? input : JSON.stringify(input);
  if (text === undefined) throw new UsageError('A job is a value that JSON can hold, or text, or bytes.');
  return Buffer.from(text);
}

export interface Draft extends Placement {
  job: JobBytes;
  /** Its message id: the same for jobs that are the same. */
  digest: string;
}

const refused = ({ reason, detail }: Refusal): JobRefusedError => new JobRefusedError(reason, detail);

/** Makes jobs of bodies that share their options, and checks each against one revision of the rules. */
export class Drafter {
  private readonly lines: string;
  private readonly hashedFirst: Buffer | undefined;
  private readonly options: SubmitOptions;
  private readonly rules: Rules;
  private readonly limits: Limits;

  constructor(options: SubmitOptions, rules: Rules, limits: Limits) {
    this.options = options;
    this.rules = rules;
    this.limits = limits;
    checkOptionNames(options, OPTIONS);
    const { key, again } = options;
    if (key !== undefined && (typeof key !== 'string' || key === ''))
      throw new UsageError('A key is text that is not empty.');
    if (key !== undefined && again)
      throw new UsageError('A key stores a job once, and "again" stores it anew. Give only one.');
    this.lines = headerLinesFor(options, rules).join('');
    const telling = headerLinesFor({ ...options, priority: undefined }, rules).filter((line) => !TRACING.test(line));
    if (key !== undefined) telling.push(`${toWire(JSON.stringify(key))}\r\n`);
    this.hashedFirst = telling.length === 0 ? undefined : Buffer.from(`${telling.join('')}\r\n`, 'latin1');
  }

  draft(body: Uint8Array): Draft | JobRefusedError {
    const { limits } = this;
    const { maxPayload } = limits;
    const digest = this.digestOf(body);
    const job = { header: headerBlock(`${HEADER.messageId}: ${digest}\r\n${this.lines}`), body };
    const bytes = job.header.length + body.length;
    if (bytes > maxPayload) return refused(tooLarge(job, maxPayload));

    const decision = this.rules.decide(job);
    const { outcome, id = '' } = decision;
    if (outcome instanceof Refusal) return refused(outcome);
    const mayNotFit = bytes > Math.min(maxPayload, MAX_HEADER_BYTES) - ROOM_FOR_HEADERS;
    if (mayNotFit && forwarded({ ...job, ...WIDEST_STAMP }, decision, limits).refusal)
      return refused(tooLarge(job, maxPayload));
    return { job, digest, id, stream: outcome.stream, route: outcome.route, priority: outcome.priority };
  }

  private digestOf(body: Uint8Array): string {
    const { hashedFirst, options } = this;
    const content = options.again ? randomUUID() : hashedFirst ? Buffer.concat([hashedFirst, body]) : body;
    return hash('sha256', content).slice(0, 24);
  }
}

/** The job as it is sent again, after the one at `endedSeq` has ended. Everyone who does so at once sends the same id. */
export function repeatOf({ job, digest, id }: Draft, endedSeq: number): JobBytes {
  const added = {
    [HEADER.messageId]: `${digest}.${endedSeq}`,
    [HEADER.digest]: digest,
    [HEADER.keptId]: id === digest ? id : undefined,
  };
  return { header: headerBlock(headerLines(added) + parseHeaders(job.header).ownLines), body: job.body };
}
