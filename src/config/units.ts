import parseDuration from 'parse-duration';

const DURATION = /^(?:\d+(?:\.\d+)? ?(?:ms|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?) ?)+$/;

/** Milliseconds. The strict pattern comes first because the library reads `1,5s` as 15 seconds and `30` as 30 ms. */
export function readDuration(text: string): number | undefined {
  const plain = text.trim().toLowerCase();
  return plain.length < 50 && DURATION.test(plain) ? Math.round(parseDuration(plain) ?? 0) : undefined;
}

export function readSize(text: string): number | undefined {
  const [, amount, prefix = '', binary] = /^(\d+(?:\.\d+)?) ?([kmgt])(i?)b$/.exec(text.trim().toLowerCase()) ?? [];
  if (amount === undefined) return undefined;
  return Math.round(Number(amount) * (binary ? 1024 : 1000) ** ('kmgt'.indexOf(prefix) + 1));
}
