import type { Broker } from '../farm/broker.ts';
import type { Priority } from '../job/priority.ts';
import { deliveriesOf } from '../nats/wire.ts';
import { Claims } from '../records/claims.ts';
import { sleep } from '../system/async.ts';
import type { Pool } from './pool.ts';
import type { Held } from './slot-table.ts';

const OFFER_EVERY_MS = 250;
const CHECK_EVERY_MS = 1000;
const REMEMBERED_MS = 3000;
const OFFERS_A_MESSAGE = 16;

interface Offer extends Pick<Held, 'job' | 'reply'> {
  failedOn: string[];
}

interface OfferParts {
  broker: Broker;
  stream: string;
  host: string;
  pool: Pool;
  leaseMs(): number;
  /** There is an offer to take. */
  onOffer(): void;
}

/**
 * Passes a retry to a host that has not failed it. The broker cannot choose who gets a job, and each nak uses up a
 * delivery. So a worker that should not run a job keeps its lease, with no slot, and offers the delivery itself to one
 * random worker after another. The claim settles who takes it.
 */
export class Offers {
  private readonly parts: OfferParts;
  private readonly claims: Claims;
  private readonly made = new Map<string, Offer & { checkAt: number }>();
  private readonly heard = new Map<string, Offer & { until: number }>();
  private offering: Promise<void> | undefined;

  constructor(parts: OfferParts, signal: AbortSignal) {
    this.parts = parts;
    const { broker, stream, host } = parts;
    this.claims = new Claims(broker, true);
    const hear = ({ offers }: { offers?: Offer[] }): void => {
      for (const offer of offers ?? [])
        if (offer.job.stream === stream && !offer.failedOn.includes(host)) this.remember(offer);
    };
    broker.listen(broker.names.offers(stream), signal, hear, 'pool');
  }

  make(offer: Offer): void {
    this.made.set(offer.reply, { ...offer, checkAt: 0 });
    this.offering ??= this.keepOffering();
  }

  /** The oldest offer of this priority. */
  take(priority: Priority): Offer | undefined {
    for (const [reply, offer] of this.heard) {
      const isStale = offer.until < performance.now();
      if (isStale || offer.job.priority === priority) this.heard.delete(reply);
      if (!isStale && offer.job.priority === priority) return offer;
    }
    return undefined;
  }

  /** Lets the broker hand out again what nobody has taken. */
  async withdraw(): Promise<void> {
    const { broker } = this.parts;
    const offers = [...this.made.values()];
    this.made.clear();
    await this.offering;
    for (const offer of offers)
      if (broker.connected && (await this.isOpen(offer))) broker.nc.publish(offer.reply, '-NAK');
  }

  private remember(offer: Offer): void {
    this.heard.set(offer.reply, { ...offer, until: performance.now() + REMEMBERED_MS });
    this.parts.onOffer();
  }

  private async keepOffering(): Promise<void> {
    const { broker, stream, pool } = this.parts;
    for (; this.made.size > 0; await sleep(OFFER_EVERY_MS)) {
      if (!broker.connected) continue;
      const all = [...this.made.values()];
      const offers = all.slice(0, OFFERS_A_MESSAGE);
      broker.tell(broker.names.offers(stream), { offers });
      await pool.refresh(CHECK_EVERY_MS);
      await Promise.all(all.map((offer, index) => this.keep(offer, index < OFFERS_A_MESSAGE)));
      for (const offer of offers) if (!pool.hasHostBeside(offer.failedOn)) this.remember(offer);
    }
    this.offering = undefined;
  }

  /** Renews the lease of an offer that is still open. Those that wait their turn are checked only as often as that needs. */
  private async keep(offer: Offer & { checkAt: number }, isOffered: boolean): Promise<void> {
    if (performance.now() < offer.checkAt) return;
    offer.checkAt = performance.now() + Math.min(isOffered ? CHECK_EVERY_MS : Infinity, this.parts.leaseMs() / 4);
    if (await this.isOpen(offer)) this.parts.broker.nc.publish(offer.reply, '+WPI');
    else this.made.delete(offer.reply);
  }

  /** Only the claim can show that it is taken, so silence changes nothing. */
  private isOpen({ job, reply }: Offer): Promise<boolean> {
    return this.claims.get(job).then(
      // A replica that is behind still has the claim of an earlier delivery.
      ({ value }) =>
        value?.state === 'retrying' &&
        (value.delivery < deliveriesOf({ reply }) ||
          (value.offered === true && value.delivery === deliveriesOf({ reply }))),
      () => true,
    );
  }
}
