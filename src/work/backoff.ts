const MAX_RETRY_DELAY_MS = 3_600_000;

/** `retry_delay` after the first attempt, then doubled up to an hour, with up to a quarter more at random. */
export function retryDelayMs(firstMs: number, attempt: number): number {
  return Math.min(firstMs * 2 ** (attempt - 1), Math.max(firstMs, MAX_RETRY_DELAY_MS)) * (1 + Math.random() / 4);
}
