import pMap from 'p-map';
import { readReport } from '../job/failure.ts';
import type { Place } from '../job/lifecycle.ts';
import { ticketOf } from '../job/message.ts';
import { isQueued, type JobRecord } from '../job/record.ts';
import { getMessage } from '../nats/stored.ts';
import { canStart, type Claim, refOf, released } from '../records/claims.ts';
import type { StreamSettings } from '../rules/farm.ts';
import { deadLetterGone, deadLetterJob } from './letters.ts';
import { unclaim } from './move-waiting.ts';
import type { AgainInMs } from './notices.ts';
import type { Reports } from './reports.ts';
import { removeEnded, settleSpent } from './spent.ts';
import { announcedJobs, type Supervisor } from './supervisor.ts';

const JOBS_A_PASS = 20_000;

/** Brings records and claims up to date where whoever should have done so has died. */
export class Rescuer {
  private readonly supervisor: Supervisor;
  private readonly reports: Reports;
  /** By stream, since when the worker of each running job has been silent. */
  private readonly silent = new Map<string, Map<string, number>>();
  private nextClaim = 1;

  constructor(supervisor: Supervisor, reports: Reports) {
    this.supervisor = supervisor;
    this.reports = reports;
  }

  /** Ends the attempts whose workers have been silent for a lease, and writes the letters that nobody asked for. */
  async rescue(stream: string, settings: StreamSettings): Promise<void> {
    const { broker, records } = this.supervisor;
    const isAnnounced = announcedJobs(this.supervisor, stream);
    const [before, now] = [this.silent.get(stream), performance.now()];
    const running = (await records.index.call('inState', stream, 'running', JOBS_A_PASS)).filter(
      (job) => !isAnnounced(job),
    );
    const dead = await records.index.call('inState', stream, 'dead', 256);
    const suspects = [...running, ...dead].filter(isQueued);
    const since = new Map(suspects.map(({ ticket }) => [ticket, before?.get(ticket) ?? now]));
    this.silent.set(stream, since);
    const isDue = ({ ticket, state }: JobRecord): boolean =>
      Math.min(broker.uptimeMs, now - (since.get(ticket) ?? now)) > (state === 'dead' ? 0 : settings.leaseMs);
    const settle = (record: JobRecord & Place): Promise<AgainInMs> =>
      this.reports.alone(stream, record.seq, () => this.settle(record, settings));
    await pMap(suspects.filter(isDue), settle, { concurrency: 64 });
  }

  /** Goes round the claims, a page at a time, for those that no record leads to. */
  async checkClaims(): Promise<void> {
    const { claims, mover, records } = this.supervisor;
    const page = await claims.page(this.nextClaim);
    this.nextClaim = page.next ?? 1;
    const open = page.claims.filter(({ state }) => state !== 'done');
    if (open.length === 0) return;
    const known = await records.index.call(
      'withTickets',
      open.map(({ job }) => job.ticket),
    );
    const check = async (claim: Claim, index: number): Promise<void> => {
      const [{ job, state, report }, record] = [claim, known[index]];
      const isThere = record?.stored && record.stream === job.stream && record.seq === job.seq;
      if (state === 'waiting') {
        if (isThere) await mover.exclusively(() => unclaim(this.supervisor, job));
      } else if (!isThere) {
        if (record?.seq !== 0 && state !== 'cancelled') await this.closeIfGone(claim);
      } else if (state === 'cancelled') {
        await mover.exclusively(() => removeEnded(this.supervisor, job, state));
      } else if (state === 'dead' && report) {
        await this.reports.alone(job.stream, job.seq, () => deadLetterJob(this.supervisor, job, report));
      }
    };
    await pMap(open, check, { concurrency: 16 });
  }

  private async closeIfGone({ job, state }: Claim): Promise<void> {
    const { broker, claims } = this.supervisor;
    if ((await getMessage(broker, broker.names.tierStream(job.stream), { seq: job.seq }))?.time === job.time) return;
    await claims.change(job, async (claim) =>
      claim?.state === state && !(await claims.isHeld(claim)) ? released('waiting', job, claim) : undefined,
    );
  }

  private async settle(record: JobRecord & Place, settings: StreamSettings): Promise<AgainInMs> {
    const { supervisor } = this;
    const { broker, claims, writer, records, mover } = supervisor;
    const { id, ticket, stream, seq, reason, detail = '' } = record;
    const message = await getMessage(broker, broker.names.tierStream(stream), { seq });
    const job = message && ticketOf(message) === ticket ? refOf(stream, message) : undefined;
    if (record.state === 'dead') {
      const report = (job && (await claims.get(job)).value?.report) ?? readReport({ reason, detail });
      if (job) return deadLetterJob(supervisor, job, report);
      // Its letter may be on the way.
      await mover.exclusively(() => records.catchUp());
      if (await records.index.call('atPlace', stream, seq)) await deadLetterGone(supervisor, record, report);
      return undefined;
    }
    const { before, after } = job
      ? await claims.change(job, async (claim) =>
          claim?.state === 'running' && !(await claims.isHeld(claim))
            ? { ...claim, state: 'retrying', lapsed: true }
            : undefined,
        )
      : {};
    const claim = after ?? before;
    if (claim?.state === 'running') return undefined;
    if (job && claim && (!canStart(claim) || claim.attempt >= settings.attempts))
      return settleSpent(supervisor, job, settings, claim.delivery, 'lease-lapsed');
    const last = record.attempts.at(-1);
    const attempt = last && { ...last, outcome: 'lapsed' as const, endedAt: broker.now() };
    writer.events.add({ kind: 'ended', id, ticket, stream, seq, state: 'retrying', attempt, retryAt: claim?.retryAt });
    return undefined;
  }
}
