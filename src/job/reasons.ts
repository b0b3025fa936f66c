export const REASONS = [
  'malformed',
  'missing-tier',
  'unknown-tier',
  'tier-conflict',
  'invalid-field',
  'rejected',
  'no-route',
  'too-large',
  'failed',
  'attempts-exhausted',
  'expired',
] as const;
export type Reason = (typeof REASONS)[number];

export function isReason(text: string): text is Reason {
  return REASONS.some((reason) => reason === text);
}

/** Why a job cannot go to a tier stream. The detail is one line that tells the submitter what to mend. */
export class Refusal {
  readonly reason: Reason;
  readonly detail: string;

  constructor(reason: Reason, detail: string) {
    this.reason = reason;
    this.detail = detail;
  }
}
