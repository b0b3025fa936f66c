import type { Broker } from '../farm/broker.ts';
import { messageOf } from '../job/errors.ts';
import { API_ERROR, explained, isApiError, isStorageFull } from '../nats/errors.ts';
import { leaderInfo } from '../nats/stored.ts';
import type { StorageLimits } from './storage.ts';

/** Longer than an election. */
const FAILED_AFTER_MS = 9000;
const NO_SUCH_SEQ = Number.MAX_SAFE_INTEGER;
const ROOM_FOR_A_JOB = 1000;

/** Finds out whether the broker stores submitted jobs. A stream whose disk has failed looks healthy, and leaves each write unanswered. */
export class Intake {
  private readonly broker: Broker;
  private readonly storage: StorageLimits;
  private trouble: { since: number; what: string } | undefined;
  private hasLooked = false;

  constructor(broker: Broker, storage: StorageLimits) {
    this.broker = broker;
    this.storage = storage;
  }

  /** What is wrong, once that has lasted. Undefined while it is too early to say. */
  get finding(): string | false | undefined {
    const { trouble } = this;
    if (!trouble) return this.hasLooked ? false : undefined;
    return performance.now() - trouble.since >= FAILED_AFTER_MS ? trouble.what : undefined;
  }

  async look(): Promise<void> {
    const since = this.trouble?.since ?? performance.now();
    const what = this.broker.connected ? await this.troubleNow() : 'The broker cannot be reached.';
    [this.trouble, this.hasLooked] = [what === undefined ? undefined : { since, what }, true];
  }

  private async troubleNow(): Promise<string | undefined> {
    const { broker } = this;
    const { incoming, submit } = broker.names;
    try {
      const info = await leaderInfo(broker, incoming);
      if (info.config.max_msgs > 0 && info.state.messages >= info.config.max_msgs)
        return `${incoming} is at its max_msgs.`;
      const fullest = await this.storage.fullest([info]);
      if (fullest && fullest.usedBytes + ROOM_FOR_A_JOB > fullest.limitBytes)
        return `There is no room left in ${fullest.what}.`;
      if (!info.cluster?.name) return await this.failedWrite();
      // A healthy leader refuses this at once. It checks its server's storage first, which a cluster shows in no other way.
      await broker.js.publish(submit, '', { expect: { lastSequence: NO_SUCH_SEQ }, timeout: 2000, retries: 1 });
      return undefined;
    } catch (error) {
      if (isApiError(error, API_ERROR.wrongLastSequence, API_ERROR.writeInFlight)) return undefined;
      if (!isStorageFull(error)) return messageOf(explained(error));
      await this.storage.noteRefusal();
      return "The broker's storage is full.";
    }
  }

  /** After a failed write, a stream answers even the deletion of nothing with that error. Its code is the same either way. */
  private async failedWrite(): Promise<string | undefined> {
    const { jsm, names, state } = this.broker;
    for (const stream of [names.incoming, names.events, names.acks, state.stream]) {
      const answer = await jsm.streams.deleteMessage(stream, NO_SUCH_SEQ, false).catch((error: unknown) => error);
      if (isApiError(answer, API_ERROR.notDeleted) && !/EOF|found/.test(messageOf(answer)))
        return `${stream} cannot be written: ${messageOf(answer)}.`;
    }
    return undefined;
  }
}
