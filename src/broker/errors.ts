import { JetStreamApiError } from '@nats-io/jetstream';
import { NoRespondersError, PermissionViolationError, TimeoutError } from '@nats-io/transport-node';
import { FarmError, UnreachableError } from '../job/errors.ts';

/** The broker answered, but will not have this client. Trying again cannot help. */
export class NotAdmittedError extends UnreachableError {}

export class PermissionError extends FarmError {
  constructor({ operation, subject }: PermissionViolationError) {
    super(
      `The broker refuses this user the permission to ${operation === 'publish' ? 'publish' : 'subscribe'} to "${subject}". "render-router generate permissions" lists what each role needs.`,
    );
  }
}

export function causeOf(error: unknown): unknown {
  return error instanceof Error && error.cause ? causeOf(error.cause) : error;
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
    return new UnreachableError(`Nothing answers on "${cause.subject}": JetStream is off, or the stream is missing.`);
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
  sameIdInFlight: 10_158,
  writeInFlight: 10_164,
  tooManyRequests: 10_167,
} as const;

export function isApiError(error: unknown, ...codes: number[]): boolean {
  return error instanceof JetStreamApiError && codes.includes(error.code);
}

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
