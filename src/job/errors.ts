/** The answer is no, and the message says why and what to do. */
export class FarmError extends Error {
  override name = 'FarmError';
}

/** An option or argument is wrong. */
export class UsageError extends FarmError {
  override name = 'UsageError';
}

/** What was named is not there. */
export class NotFoundError extends FarmError {}

/** The broker cannot be reached, or does not let this client in. */
export class UnreachableError extends FarmError {
  override name = 'UnreachableError';
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
