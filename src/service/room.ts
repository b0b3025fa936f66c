import pMap from 'p-map';
import type { Outgoing } from '../farm/envelope.ts';
import { incomingSeqOf } from '../job/message.ts';
import { deleteMessage, leaderInfo } from '../nats/stored.ts';
import type { StorageLimits } from '../observe/storage.ts';
import { weightOf } from '../records/destination.ts';
import { trimEvents } from '../records/trim-events.ts';
import { trimHistory } from '../route/trim.ts';
import type { Supervisor } from '../supervise/supervisor.ts';
import { Wakeup } from '../system/async.ts';

/** Shares of the fullest limit: from where the history gives way, and to where. */
const FULL = { pressed: 0.6, eased: 0.45 };
const LOOKS_MS = { usual: 5000, pressed: 500 };
/** It looks again after this share of the limit has been routed. */
const LOOK_AFTER = 0.02;

/** Trims the history by its settings, and further when the store is filling, so that no job is refused for its sake. */
export class Room {
  private readonly supervisor: Supervisor;
  private readonly storage: StorageLimits;
  private readonly due = new Wakeup();
  private bytesUntilLook = Infinity;
  private isPressed = false;

  constructor(supervisor: Supervisor, storage: StorageLimits) {
    this.supervisor = supervisor;
    this.storage = storage;
    supervisor.signal.addEventListener('abort', () => this.due.wake());
  }

  noteRouted(jobs: readonly Outgoing[]): void {
    if ((this.bytesUntilLook -= jobs.reduce((bytes, job) => bytes + weightOf(job), 0)) < 0) this.due.wake();
  }

  async pass(): Promise<void> {
    const { supervisor } = this;
    const { broker, records } = supervisor;
    await this.storage.known;
    const { usedBytes = 0, limitBytes = Infinity } =
      (await this.storage.fullest([await leaderInfo(broker, broker.names.incoming)])) ?? {};
    this.bytesUntilLook = limitBytes * LOOK_AFTER;
    this.isPressed = usedBytes > limitBytes * FULL.pressed;
    const share = this.isPressed ? await this.shareOf(usedBytes - limitBytes * FULL.eased) : 0;
    if (this.isPressed) await records.catchUp();
    await trimHistory(broker, supervisor.farm(), share, await this.firstToRefill());
    await records.acks.purgeFolded();
    await trimEvents(supervisor, supervisor.farm().rules.farm, share);
    if (this.isPressed) await this.removeClosedClaims();
  }

  /** Returns at once if so much was routed meanwhile. */
  async untilDue(): Promise<void> {
    if (this.bytesUntilLook >= 0 && !this.supervisor.signal.aborted)
      await this.due.waitAtMost(this.isPressed ? LOOKS_MS.pressed : LOOKS_MS.usual);
  }

  /** A job that its stream has lost has no other copy than the history's. */
  private async firstToRefill(): Promise<number> {
    const { supervisor } = this;
    const cutOff = await Promise.all(
      Object.keys(supervisor.farm().streams).map((stream) =>
        supervisor.records.index.call('inState', stream, 'not-routed', 1),
      ),
    );
    return Math.min(...cutOff.flat().map(({ ticket }) => incomingSeqOf(ticket)));
  }

  /** What share of the history and its events makes up these bytes. */
  private async shareOf(excessBytes: number): Promise<number> {
    const { broker } = this.supervisor;
    const infos = await Promise.all(
      [broker.names.incoming, broker.names.events].map((stream) => leaderInfo(broker, stream)),
    );
    const bytes = infos.reduce((sum, { state, config }) => sum + state.bytes * config.num_replicas, 0);
    return Math.min(1, excessBytes / bytes);
  }

  /** They would last an hour, only to tell a worker that was cut off. A job that is gone tells it as much. */
  private async removeClosedClaims(): Promise<void> {
    const { broker, claims, records } = this.supervisor;
    const { claims: page, revisions } = await claims.page(1);
    const known = await records.index.call(
      'withTickets',
      page.map(({ job }) => job.ticket),
    );
    const closed = revisions.filter(
      (_, index) =>
        page[index]?.state === 'done' && !known[index]?.stored && broker.now() - (known[index]?.endedAt ?? 0) > 5000,
    );
    await pMap(closed, (revision) => deleteMessage(broker, `KV_${broker.names.runsBucket}`, revision), {
      concurrency: 32,
    });
  }
}
