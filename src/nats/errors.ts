import { JetStreamApiError } from '@nats-io/jetstream';
import { AuthorizationError, NoRespondersError, PermissionViolationError, TimeoutError } from '@nats-io/transport-node';
import { FarmError, messageOf, UnreachableError } from '../job/errors.ts';

/** The broker answered, but will not have this client. Trying again cannot help. */
export class NotAdmittedError extends UnreachableError {}

export class PermissionError extends FarmError {
  readonly subject: string;

  constructor({ operation, subject }: PermissionViolationError) {
    super(
      `The broker refuses this user the permission to ${operation === 'publish' ? 'publish' : 'subscribe'} to "${subject}". "render-router generate permissions" lists what each role needs.`,
    );
    this.subject = subject;
  }
}

export function causeOf(error: unknown): unknown {
  return error instanceof Error && error.cause ? causeOf(error.cause) : error;
}

/** Node gives TLS errors a code. The client gives none for a missing TLS offer or a bad key, so those go by their words. */
export function isNotAdmitted(error: unknown): boolean {
  const cause = causeOf(error);
  const code = cause instanceof Error && 'code' in cause ? String(cause.code) : undefined;
  if (code !== undefined) return /CERT|TLS|SSL|SIGNATURE/.test(code);
  return cause instanceof AuthorizationError || /tls|nkeys|credentials/i.test(messageOf(error));
}

export function isUnanswered(error: unknown): boolean {
  const cause = causeOf(error);
  return cause instanceof TimeoutError || cause instanceof NoRespondersError;
}

/** The client's error in words that say what to do. */
export function explained(error: unknown): Error {
  const cause = causeOf(error);
  if (cause instanceof PermissionViolationError) return new PermissionError(cause);
  if (cause instanceof TimeoutError) return new UnreachableError('The broker did not answer in time.');
  if (cause instanceof NoRespondersError) {
    return new UnreachableError(
      `Nothing answers on "${cause.subject}": JetStream is off, or the stream is missing. Behind a leaf node, give --js-domain.`,
    );
  }
  return error instanceof Error ? error : new Error(String(error));
}

export const API_ERROR = {
  accountResourcesExceeded: 10_002,
  unavailable: 10_008,
  consumerNotFound: 10_014,
  insufficientResources: 10_023,
  tooManyConsumers: 10_026,
  tooManyStreams: 10_027,
  noMessage: 10_037,
  notEnabledForAccount: 10_039,
  sequenceNotFound: 10_043,
  storageExceeded: 10_047,
  invalidStreamConfig: 10_052,
  notDeleted: 10_057,
  streamNameInUse: 10_058,
  streamNotFound: 10_059,
  subjectsOverlap: 10_065,
  wrongLastSequence: 10_071,
  replicasNeedCluster: 10_074,
  consumersOverlap: 10_100,
  maxBytesRequired: 10_113,
  noLimitsForTier: 10_120,
  sameIdInFlight: 10_158,
  writeInFlight: 10_164,
  tooManyRequests: 10_167,
} as const;

export function isApiError(error: unknown, ...codes: number[]): boolean {
  return error instanceof JetStreamApiError && codes.includes(error.code);
}

/** The broker could not deal with a request just now, and has not refused it. */
export const TRANSIENT_ERRORS: readonly number[] = [
  API_ERROR.unavailable,
  API_ERROR.tooManyRequests,
  API_ERROR.sameIdInFlight,
];

/** The account's or the server's limit is reached. */
export function isStorageFull(error: unknown): boolean {
  return isApiError(error, API_ERROR.accountResourcesExceeded, API_ERROR.insufficientResources);
}

/** Undefined when the stream or consumer is not there. */
export async function ifPresent<Result>(request: Promise<Result>): Promise<Result | undefined> {
  try {
    return await request;
  } catch (error) {
    if (isApiError(error, API_ERROR.streamNotFound, API_ERROR.consumerNotFound)) return undefined;
    throw error;
  }
}
