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

  private mustVerify = false;
  /** The broker came back with an older store, so nothing that this lead remembers may be written. */
  isVoid = false;
  /** Asked after each outage. */
  isAheadOfStore = (): Promise<boolean> => Promise.resolve(false);

  constructor(broker: Broker, id: string) {
    this.broker = broker;
    this.id = id;
  }

  noteOutage(): void {
    [this.mustVerify, this.sureUntil, this.gaps] = [true, undefined, this.gaps + 1];
  }

  get isSure(): boolean {
    if (this.sureUntil !== undefined && performance.now() > this.sureUntil)
      [this.sureUntil, this.gaps] = [undefined, this.gaps + 1];
    return this.sureUntil !== undefined;
  }

  /** A read of the head that began at `askedAt` has named this term. */
  renew(askedAt: number): void {
    if (this.mustVerify) return;
    this.sureUntil = Math.max((this.isSure && this.sureUntil) || 0, askedAt + SURE_FOR_MS);
  }

  /** Rejects if another router leads. It costs nothing while this one is sure. */
  confirm(): Promise<void> | undefined {
    return this.isSure ? undefined : this.readHead();
  }

  private async readHead(): Promise<void> {
    const [askedAt, { gaps }] = [performance.now(), this];
    this.isVoid ||= this.mustVerify && (await this.isAheadOfStore());
    if (this.isVoid) throw new Error("The broker's store has gone back in time.");
    if ((await this.broker.revisions.head())?.lead?.term !== this.id) throw new Error('Another router leads now.');
    if (gaps === this.gaps) this.mustVerify = false;
    this.renew(askedAt);
  }
}
