import { isByClient } from '../farm/topology.ts';
import { readReport } from '../job/failure.ts';
import type { JsMsg } from '../nats/client.ts';
import { getMessage, leaderInfo, nanosOf } from '../nats/stored.ts';
import { refOf } from '../records/claims.ts';
import { deadLetterJob } from './letters.ts';
import { AGAIN_IN_MS, type AgainInMs } from './notices.ts';
import { settleSpent } from './spent.ts';
import type { Supervisor } from './supervisor.ts';
import { restoreTerminated } from './terminated.ts';

/** Acts on workers' failure reports and on the broker's advisories, one at a time for each job. */
export class Reports {
  private readonly busy = new Set<string>();
  private readonly supervisor: Supervisor;

  constructor(supervisor: Supervisor) {
    this.supervisor = supervisor;
  }

  async handle(notice: JsMsg, sent: Record<string, unknown>): Promise<AgainInMs> {
    const { names } = this.supervisor.broker;
    const [kind = '', source] = notice.subject.startsWith('$JS.') ? notice.subject.split('.').slice(4) : [];
    const stream = source === undefined ? notice.subject.slice(names.failures('').length) : names.streamOf(source);
    const seq = Number(sent.stream_seq ?? sent.seq);
    if (!Number.isSafeInteger(seq) || seq < 1) return undefined;
    return this.alone(stream, seq, () => this.act(notice, sent, kind, stream, seq));
  }

  /** Runs `task` unless the job is being dealt with. */
  async alone(stream: string, seq: number, task: () => Promise<AgainInMs>): Promise<AgainInMs> {
    const key = `${stream}.${seq}`;
    if (this.busy.has(key)) return AGAIN_IN_MS.jobIsBusy;
    this.busy.add(key);
    try {
      return await task();
    } finally {
      this.busy.delete(key);
    }
  }

  private async act(
    notice: JsMsg,
    sent: Record<string, unknown>,
    kind: string,
    stream: string,
    seq: number,
  ): Promise<AgainInMs> {
    const { supervisor } = this;
    const { broker } = supervisor;
    const deliveries = Number(sent.deliveries) || 1;
    const time = String(notice.timestampNanos);
    if (kind === 'MSG_TERMINATED') {
      const why = typeof sent.reason === 'string' ? sent.reason : '';
      return isByClient(why) ? restoreTerminated(supervisor, { stream, seq }, deliveries, why) : undefined;
    }
    const settings = supervisor.farm().streams[stream];
    if (!settings || (kind === 'MSG_NAKED' && deliveries < settings.attempts)) return undefined;
    const message = await getMessage(broker, broker.names.tierStream(stream), { seq });
    if (!message || (await this.isOfAnEarlierStream(stream, message.time, time))) return undefined;
    const job = refOf(stream, message);
    return kind === ''
      ? deadLetterJob(supervisor, job, readReport(sent))
      : settleSpent(supervisor, job, settings, deliveries, kind === 'MSG_NAKED' ? 'handed-back' : 'lease-lapsed');
  }

  /** A recreated stream reuses sequences. Servers' clocks may differ, so the times alone do not tell. */
  private async isOfAnEarlierStream(stream: string, messageTime: string, noticeTime: string): Promise<boolean> {
    if (messageTime <= noticeTime) return false;
    const { broker } = this.supervisor;
    const { created } = await leaderInfo(broker, broker.names.tierStream(stream));
    return nanosOf(created) > noticeTime;
  }
}
