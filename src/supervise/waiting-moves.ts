import pMap from 'p-map';
import { WriteRefused } from '../broker/batch.ts';
import { addressed, type Outgoing } from '../broker/envelope.ts';
import { type Move, moveJobs } from '../broker/move.ts';
import { movedInStarts } from '../broker/moved-in.ts';
import { countMoved, type MoveTally } from '../broker/orders.ts';
import { isQuiet, type Pinned } from '../broker/pool.ts';
import { isOpen, type JobRef, refOf, type Run, runIn } from '../broker/runs.ts';
import { getMessage, scan } from '../broker/stored.ts';
import { expiryReport } from '../job/failure.ts';
import { acceptedMillisOf, type StoredMessage } from '../job/message.ts';
import { Refusal } from '../job/reasons.ts';
import { deadLetterFor, noteArrivals, parcelOf, reportEnd } from './letters.ts';
import { type MovePlan, readPlan, writePlan } from './move-plan.ts';
import { claimStream, releaseStream } from './pause.ts';
import type { Supervisor } from './supervisor.ts';

type Destination = (job: JobRef, message: StoredMessage) => Outgoing | undefined;

/** The record of a job that was handed out, if nobody runs it now. */
export async function ifWaiting(
  { broker, runs }: Supervisor,
  job: JobRef,
  consumer: Pinned,
): Promise<{ run: Run; revision: number } | undefined> {
  const { value: run, revision } = await runs.get(job);
  const recorded = run?.state === 'retrying' || run?.mover === 'plan';
  const abandoned = isQuiet(consumer, broker.uptimeMs) && broker.uptimeMs > (consumer.config.ack_wait ?? 0) / 1e6;
  const waiting = recorded || (abandoned && (!run || (isOpen(run) && !(await runs.isHeld(run)))));
  return waiting ? { run: runIn('retrying', job, run), revision } : undefined;
}

/**
 * Moves a stream's waiting jobs, for `reroute` and `ttl`. The plan is recorded first and the stream is claimed
 * throughout, so a router that finds the record after a crash finishes the same move before anything else.
 */
export class WaitingMoves {
  private readonly turns = new Map<string, Promise<unknown>>();
  /** Streams that are known to have no half-done move. */
  private readonly clean = new Set<string>();
  private readonly supervisor: Supervisor;
  private readonly signal: AbortSignal;

  constructor(supervisor: Supervisor, signal: AbortSignal) {
    this.supervisor = supervisor;
    this.signal = signal;
  }

  isBusy(stream: string): boolean {
    return this.turns.has(stream);
  }

  /** Finishes any half-done move, and then carries out `plan`, if given. */
  run(stream: string, plan?: MovePlan, onProgress?: (tally: MoveTally) => void): Promise<MoveTally> {
    const tally: MoveTally = { moved: {}, stayed: 0, total: 0 };
    const report = (): void => onProgress?.(tally);
    const work = async (): Promise<MoveTally> => {
      const { bucket } = this.supervisor.revisions;
      const unfinished = this.clean.has(stream) ? undefined : await readPlan(bucket, stream);
      if (unfinished) await this.carryOut(stream, unfinished, tally, report);
      this.clean.add(stream);
      if (plan) await this.carryOut(stream, plan, tally, report);
      return tally;
    };
    const turn = (this.turns.get(stream) ?? Promise.resolve()).then(work, work).finally(() => {
      if (this.turns.get(stream) === turn) this.turns.delete(stream);
    });
    this.turns.set(stream, turn);
    return turn;
  }

  private async carryOut(stream: string, plan: MovePlan, tally: MoveTally, report: () => void): Promise<void> {
    const { broker, revisions } = this.supervisor;
    const finish = async (): Promise<void> => {
      await releaseStream(broker, stream);
      await writePlan(revisions.bucket, stream, null);
      this.clean.add(stream);
    };
    this.clean.delete(stream);
    await writePlan(revisions.bucket, stream, plan);
    try {
      const consumers = await claimStream(broker, stream);
      tally.stayed = 0;
      tally.total = consumers.reduce((sum, { num_pending: fresh, num_ack_pending: out }) => sum + fresh + out, 0);
      for (const consumer of consumers) await this.movePriority(stream, consumer, plan, tally, report);
    } catch (error) {
      if (error instanceof WriteRefused) await finish();
      throw error;
    }
    await finish();
  }

  private async movePriority(
    stream: string,
    consumer: Pinned,
    plan: MovePlan,
    tally: MoveTally,
    report: () => void,
  ): Promise<void> {
    const { broker } = this.supervisor;
    const destination = await this.destinationBy(plan);
    const inOrderFrom = Math.max(consumer.delivered.stream_seq, ...(await movedInStarts(broker, consumer)));
    const noted = new Set<string>();
    const range = { to: plan.lastSeq, subject: broker.names.jobs(stream, consumer.priority) };
    for await (const page of scan(broker, consumer.stream_name, range)) {
      this.signal.throwIfAborted();
      const planned = page.flatMap((source) => {
        const job = refOf(stream, source);
        const copy = destination(job, source);
        return copy ? { job, source, copy } : [];
      });
      await claimStream(broker, stream);
      const moved = await this.moveClaimed(consumer, planned, noted);
      for (const { copy } of moved) countMoved(tally.moved, copy.destination);
      tally.stayed += page.length - moved.length;
      report();
      // From there on jobs lie in the order of their acceptance, so the expired ones come first.
      if ('ttlMs' in plan && planned.length === 0 && (page.at(-1)?.seq ?? 0) > inOrderFrom) return;
    }
  }

  /** The pause claims jobs that were never handed out. The others are claimed through their records. */
  private async moveClaimed(
    consumer: Pinned,
    planned: (Move & { job: JobRef })[],
    noted: Set<string>,
  ): Promise<Move[]> {
    const { supervisor } = this;
    const claims = new Map<Move, Run>();
    const handedOut = ({ source }: Move): boolean => source.seq <= consumer.delivered.stream_seq;
    await pMap(
      planned.filter(handedOut),
      async (move) => {
        const waiting = await ifWaiting(supervisor, move.job, consumer);
        const isThere =
          waiting && (await getMessage(supervisor.broker, consumer.stream_name, { seq: move.source.seq }));
        if (
          isThere &&
          (await supervisor.runs.put({ ...waiting.run, state: 'moving', mover: 'plan' }, waiting.revision))
        )
          claims.set(move, waiting.run);
      },
      { concurrency: 64 },
    );
    const moves = planned.filter((move) => !handedOut(move) || claims.has(move));
    await noteArrivals(
      supervisor,
      moves.map(({ copy }) => copy),
      noted,
    );
    try {
      await moveJobs(supervisor, consumer.stream_name, moves, (moved) => {
        for (const move of moved) {
          claims.delete(move);
          reportEnd(supervisor, move.job, move.copy);
        }
      });
    } catch (error) {
      if (error instanceof WriteRefused)
        await pMap([...claims.values()], (run) => supervisor.runs.put(run), { concurrency: 64 });
      throw error;
    }
    return moves;
  }

  private async destinationBy(plan: MovePlan): Promise<Destination> {
    const { supervisor } = this;
    if ('ttlMs' in plan) {
      const report = expiryReport(plan.ttlMs);
      return (job, message) =>
        acceptedMillisOf(job.ticket) < plan.acceptedBefore
          ? deadLetterFor(supervisor, job, message, report)
          : undefined;
    }
    const rules = await supervisor.revisions.rules(plan.rules);
    return (job, message) => {
      const { outcome, route } = rules.decide(message);
      const stays = !(outcome instanceof Refusal) && outcome.stream === job.stream && outcome.priority === job.priority;
      return stays ? undefined : addressed({ ...parcelOf(job, message), route }, outcome, supervisor.broker);
    };
  }
}
