/** A value that is fetched again when it is too old. Callers share one promise, so they resume in order. */
export class Recent<Value> {
  private latest: { value: Promise<Value>; at: number } | undefined;
  private fetching: Promise<Value> | undefined;
  private readonly fetch: () => Promise<Value>;

  constructor(fetch: () => Promise<Value>) {
    this.fetch = fetch;
  }

  /** Until `usableMs`, a value past `freshMs` is still given while the next is fetched. */
  get(freshMs: number, usableMs = freshMs): Promise<Value> {
    const { latest } = this;
    const ageMs = latest ? performance.now() - latest.at : Infinity;
    if (latest && ageMs < freshMs) return latest.value;
    const next = (this.fetching ??= this.refresh());
    return latest && ageMs < usableMs ? latest.value : next;
  }

  private refresh(): Promise<Value> {
    const value = this.fetch();
    value.then(
      () => ([this.latest, this.fetching] = [{ value, at: performance.now() }, undefined]),
      () => (this.fetching = undefined),
    );
    return value;
  }
}
