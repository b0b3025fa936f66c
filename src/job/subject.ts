const DOT = 46;

/** Where the token starts that ends at `end`. `lastIndexOf` would call into the runtime, which costs more. */
export function tokenStart(subject: string, end: number): number {
  let at = end;
  while (at > 0 && subject.charCodeAt(at - 1) !== DOT) at--;
  return at;
}

export function lastToken(subject: string): string {
  return subject.slice(tokenStart(subject, subject.length));
}
