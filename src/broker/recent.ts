/** A value that is fetched again when it is too old. Callers share one promise, so they resume in order. */
export class Recent<Value> {
  private current: Promise<Value> | undefined;
  private fetchedAt = Infinity;

  constructor(private readonly fetch: () => Promise<Value>) {}

  get(maxAgeMs: number): Promise<Value> {
    if (this.current && performance.now() - this.fetchedAt <= maxAgeMs) return this.current;
    this.fetchedAt = Infinity;
    this.current = this.fetch();
    this.current.then(
      () => (this.fetchedAt = performance.now()),
      () => (this.current = undefined),
    );
    return this.current;
  }
}
