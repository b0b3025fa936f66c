import { Broker } from '../farm/broker.ts';
import { repeat } from '../farm/repeat.ts';
import type { Log } from '../job/log.ts';
import { ALARMS } from './alarm-catalog.ts';
import type { Alarm } from './status.ts';
import { Webhook } from './webhook.ts';

const KEY = 'notices';
const MOST_UNSENT = 500;
const RETRY_MS = { least: 250, most: 30_000 };

interface Notice extends Alarm {
  /** The same in each try. */
  id: string;
  state: 'firing' | 'cleared';
}

/** What the receiver has been told, or is about to be. It is stored, so that the next lead goes on from there. */
interface Ledger {
  firing: Alarm[];
  unsent: Notice[];
}

const nameOf = ({ alarm, stream }: Alarm): string => (stream ? `${alarm} of ${stream}` : alarm);
const lacking = (alarms: Alarm[], others: Alarm[]): Alarm[] =>
  alarms.filter((alarm) => !others.some((other) => nameOf(other) === nameOf(alarm)));
const noticeOf =
  (state: Notice['state']) =>
  (alarm: Alarm): Notice => ({ ...alarm, state, id: `${nameOf(alarm)} ${alarm.since} ${state}` });

/** A host's name or a job's output must not become a link or a mention in Slack or Mattermost. */
function asChatText(text: string): string {
  return text
    .replaceAll('&', '&amp;')
    .replaceAll('<', '&lt;')
    .replaceAll('>', '&gt;')
    .replaceAll(/@|\](?=\()/g, '$&\u200b');
}

/** Posts each alarm once when it fires, and once when it clears. It also does so while the broker stores nothing. */
export class Notifier {
  private readonly broker: Broker;
  private readonly webhook: Webhook;
  private readonly log: Log;
  private ledger: Ledger = { firing: [], unsent: [] };
  /** The ledger as this router last read or wrote it. */
  private stored = { ledger: this.ledger, revision: 0 };
  private retry = { at: 0, ms: RETRY_MS.least };

  constructor(broker: Broker, webhook: Webhook, log: Log) {
    this.broker = broker;
    this.webhook = webhook;
    this.log = log;
  }

  /** `alarms` gives nothing on a standby. */
  run(signal: AbortSignal, alarms: () => Alarm[] | undefined): Promise<void> {
    return repeat({ what: 'post a notice', everyMs: 250, signal, log: this.log }, async () => {
      if (!alarms() && this.ledger === this.stored.ledger) return;
      await this.sync();
      const now = alarms();
      if (!now) return;
      this.note(now);
      if (this.ledger.unsent.length > 0 && performance.now() >= this.retry.at) await this.deliver(signal);
    });
  }

  private note(alarms: Alarm[]): void {
    const { firing, unsent } = this.ledger;
    const news = [
      ...lacking(firing, alarms).map(noticeOf('cleared')),
      ...lacking(alarms, firing).map(noticeOf('firing')),
    ];
    if (news.length > 0) this.ledger = { firing: alarms, unsent: [...unsent, ...news].slice(-MOST_UNSENT) };
  }

  private async deliver(signal: AbortSignal): Promise<void> {
    await this.sync();
    const [notice] = this.ledger.unsent;
    if (!notice) return;
    const farm = this.broker.names.namespace;
    const text =
      notice.state === 'firing'
        ? `${nameOf(notice)}: ${notice.message} ${notice.action}`
        : `${nameOf(notice)} has cleared.`;
    this.retry = { at: performance.now() + this.retry.ms, ms: Math.min(this.retry.ms * 2, RETRY_MS.most) };
    const isTaken = await this.webhook.post(
      { text: asChatText(`[${farm}] ${text}`), farm, severity: ALARMS[notice.alarm].severity, ...notice },
      signal,
    );
    if (!isTaken) this.log.warn({}, `The receiver of notices has refused one: ${text}`);
    this.retry = { at: 0, ms: RETRY_MS.least };
    this.ledger = { ...this.ledger, unsent: this.ledger.unsent.slice(1) };
    await this.sync();
  }

  /** Takes in what another router has stored, and stores what this one has done since. */
  private async sync(): Promise<void> {
    const { state, connected } = this.broker;
    try {
      const { value: theirs = this.stored.ledger, revision } = connected
        ? await state.get<Ledger>(KEY, 'unsent')
        : { revision: this.stored.revision };
      if (revision !== this.stored.revision) {
        this.ledger = this.ledger === this.stored.ledger ? theirs : merged(theirs, this.ledger, this.stored.ledger);
        this.stored = { ledger: theirs, revision };
      }
      const written =
        connected && this.ledger !== this.stored.ledger && (await state.put(KEY, this.ledger, { expect: revision }));
      if (written) this.stored = { ledger: this.ledger, revision: written };
    } catch {
      // A broker in trouble is when a notice matters most, so it is posted unrecorded, and stored later.
    }
  }
}

/** `theirs`, with what has changed from `base` to `ours`. */
function merged(theirs: Ledger, ours: Ledger, base: Ledger): Ledger {
  const has = ({ unsent }: Ledger, { id }: Notice): boolean => unsent.some((other) => other.id === id);
  const kept = lacking(theirs.firing, lacking(base.firing, ours.firing));
  return {
    firing: [...kept, ...lacking(lacking(ours.firing, base.firing), kept)],
    unsent: [
      ...theirs.unsent.filter((notice) => has(ours, notice) || !has(base, notice)),
      ...ours.unsent.filter((notice) => !has(base, notice) && !has(theirs, notice)),
    ],
  };
}
