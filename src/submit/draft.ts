import { hash, randomUUID } from 'node:crypto';
import { forwarded, type Limits, tooLarge } from '../broker/envelope.ts';
import { FarmError, UsageError } from '../job/errors.ts';
import { HEADER, headerBlock, headerLine, isValidHeader } from '../job/headers.ts';
import type { JobBytes } from '../job/message.ts';
import type { Priority } from '../job/priority.ts';
import { type Reason, Refusal } from '../job/reasons.ts';
import { quote } from '../job/text.ts';
import type { Rules } from '../rules/decide.ts';
import { describeSource } from '../rules/source.ts';

/** A value to send as JSON, or the job's own text or bytes. */
export type JobInput = object | string | Uint8Array;

export interface SubmitOptions {
  tier?: string;
  priority?: Priority | number | (string & {});
  headers?: Record<string, string>;
  /** Makes a new job even of one that was just sent. */
  again?: boolean;
}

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

  constructor(
    readonly reason: Reason,
    readonly detail: string,
  ) {
    super(`${reason}: ${detail}`);
  }
}

/** More than the router can add to a job. */
const ROOM_FOR_HEADERS = 4096;

function headerFor(field: 'tier' | 'priority', { farm }: Rules): string {
  const sources = farm.fields[field]?.from ?? [];
  const source = sources.find((candidate) => 'header' in candidate);
  if (source) return source.header;
  throw new UsageError(
    `This farm reads the ${field} only from ${sources.map(describeSource).join(' or ')}. Set it there.`,
  );
}

/** In a fixed order, so that the same headers always give the same message id. */
export function headerLinesFor({ tier, priority, headers }: SubmitOptions, rules: Rules): string {
  const entries = Object.entries(headers ?? {});
  if (tier !== undefined) entries.push([headerFor('tier', rules), tier]);
  if (priority !== undefined) entries.push([headerFor('priority', rules), String(priority)]);
  const lines = entries.map(([name, value]) => {
    if (!isValidHeader(name, value))
      throw new UsageError(`The header ${quote(name)} needs an ASCII name with no spaces, and a value of one line.`);
    if (/^(?:nats|render)-/i.test(name))
      throw new UsageError(`The header ${quote(name)} is reserved. Put the job's id in its body.`);
    return headerLine(name, value);
  });
  return lines.toSorted().join('');
}

export function draftJob(
  input: JobInput,
  lines: string,
  again: boolean,
  rules: Rules,
  limits: Limits,
): { job: JobBytes; placement: Placement } | JobRefusedError {
  const body =
    input instanceof Uint8Array ? input : Buffer.from(typeof input === 'string' ? input : JSON.stringify(input));
  const content = lines === '' ? body : Buffer.concat([Buffer.from(lines, 'latin1'), Buffer.from('\r\n'), body]);
  const messageId = hash('sha256', again ? randomUUID() : content).slice(0, 24);
  const job = { header: headerBlock(`${HEADER.messageId}: ${messageId}\r\n${lines}`), body };
  const mayNotFit = job.header.length + body.length > Math.min(limits.maxPayload, 65_535) - ROOM_FOR_HEADERS;
  const refuse = ({ reason, detail }: Refusal): JobRefusedError => new JobRefusedError(reason, detail);
  if (job.header.length + body.length > limits.maxPayload) return refuse(tooLarge(job, limits.maxPayload));

  const decision = rules.decide(job);
  const { outcome, id } = decision;
  if (outcome instanceof Refusal) return refuse(outcome);
  const widest = { subject: '', seq: Number.MAX_SAFE_INTEGER, time: '0'.repeat(19) };
  if (mayNotFit && forwarded({ ...job, ...widest }, decision, limits).destination !== outcome.stream)
    return refuse(tooLarge(job, limits.maxPayload));
  return { job, placement: { id: id ?? '', stream: outcome.stream, route: outcome.route, priority: outcome.priority } };
}
