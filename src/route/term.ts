import type { Broker } from '../farm/broker.ts';

/** Shorter than anyone waits for a silent lead before acting without it. */
const SURE_FOR_MS = 1900;

/** One router's time as the lead, and how sure it is of still having it. */
export class Term {
  readonly id: string;
  /** How often it has been out of touch for long enough that others may have acted without it. */
  gaps = 0;
  private readonly broker: Broker;
  private sureUntil: number | undefined = performance.now() + SURE_FOR_MS;

  constructor(broker: Broker, id: string) {
    this.broker = broker;
    this.id = id;
  }

  get isSure(): boolean {
    if (this.sureUntil !== undefined && performance.now() > this.sureUntil)
      [this.sureUntil, this.gaps] = [undefined, this.gaps + 1];
    return this.sureUntil !== undefined;
  }

  /** A read of the head that began at `askedAt` has named this term. */
  renew(askedAt: number): void {
    this.sureUntil = Math.max((this.isSure && this.sureUntil) || 0, askedAt + SURE_FOR_MS);
  }

  /** Rejects if another router leads. It costs nothing while this one is sure. */
  confirm(): Promise<void> | undefined {
    return this.isSure ? undefined : this.readHead();
  }

  private async readHead(): Promise<void> {
    const askedAt = performance.now();
    if ((await this.broker.revisions.head())?.lead?.term !== this.id) throw new Error('Another router leads now.');
    this.renew(askedAt);
  }
}
