export function lastToken(subject: string): string {
  return subject.slice(subject.lastIndexOf('.') + 1);
}
