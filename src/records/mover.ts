import type { Broker } from '../farm/broker.ts';
import { messageOf } from '../job/errors.ts';
import type { Log } from '../job/log.ts';
import { WriteRefused } from '../nats/batch.ts';
import { API_ERROR, explained, ifPresent, isApiError, isStorageFull } from '../nats/errors.ts';
import { sleep, Turns } from '../system/async.ts';
import { type Copied, fenced, withCopies } from './copies.ts';
import { endOfIncoming, eventOfStep, findCopies } from './find-copies.ts';
import { firstPlanned, MOVE_KEY, type MovePlan, type Step } from './move-plan.ts';
import { type Loaded, loadSources, removeSources } from './sources.ts';
import type { Writer } from './writer.ts';

export interface MoverParts {
  broker: Broker;
  writer: Writer;
  log: Log;
  signal: AbortSignal;
  /** Its copy is confirmed, and its source is gone. */
  onMoved(step: Step): void;
}

/** Moves jobs whose messages nobody else can take, and returns the steps that it made. */
export type MoveJobs = (jobs: Loaded[]) => Promise<Step[]>;

const RETRY_MS = 250;

/**
 * The one way a job changes its place: store the plan, write the copies, find out which are stored, record those,
 * remove their sources, and remove the plan. There is one plan at a time, and nothing else is written to its stream
 * until it is gone, so the next lead can always tell how far it came.
 *
 * Doubt is not refusal. A failed write is looked into and tried again for as long as this router leads. Only when the
 * stream has refused a single job do the rest stay where they are, with a `WriteRefused`.
 */
export class Mover {
  private readonly parts: MoverParts;
  private readonly turns = new Turns();
  private queued: { steps: Step[]; done: Promise<Step[]> } | undefined;

  constructor(parts: MoverParts) {
    this.parts = parts;
  }

  /** Takes up the last lead's plan. Once this resolves, other writes wait for it. */
  async resume(): Promise<void> {
    const { broker, log } = this.parts;
    const { value: plan } = await broker.state.get<MovePlan>(MOVE_KEY, 'steps');
    if (!plan) return;
    const finishing = this.inTurnOf(plan.to, async () => {
      const unmoved = await this.persistently(() => loadSources(broker, plan.steps));
      await this.write(plan.to, await this.conclude(plan, unmoved));
    });
    this.turns
      .take(() => finishing)
      .catch((error: unknown) => log.warn({}, `The last router's move has stopped: ${messageOf(error)}`));
  }

  /** Runs `task` while no other job is moved or cancelled. */
  exclusively<Result>(task: (move: MoveJobs) => Promise<Result>): Promise<Result> {
    return this.turns.take(() => task((jobs) => this.move(jobs)));
  }

  /** Moves one claimed job, together with any others that are waiting for their turn. */
  async moveSoon(step: Step): Promise<void> {
    const steps: Step[] = [];
    const batch = (this.queued ??= {
      steps,
      done: this.exclusively(async (move) => {
        this.queued = undefined;
        return move(await loadSources(this.parts.broker, steps));
      }),
    });
    if (!batch.steps.some(({ job }) => job.ticket === step.job.ticket)) batch.steps.push(step);
    await batch.done;
  }

  private async move(jobs: Loaded[]): Promise<Step[]> {
    const groups = Map.groupBy(await withCopies(this.parts.broker, jobs, 0), ({ copy }) => copy.stream);
    const failures: unknown[] = [];
    // One stream's refusal does not keep the jobs from the others.
    for (const [to, own] of groups)
      await this.inTurnOf(to, () => this.write(to, own)).catch((error: unknown) => failures.push(error));
    if (failures.length > 0) throw failures[0];
    return [...groups.values()].flat().map(({ step }) => step);
  }

  private inTurnOf(to: string, task: () => Promise<void>): Promise<void> {
    const { broker, writer } = this.parts;
    return to === broker.names.incoming ? task() : writer.to(to).exclusively(task);
  }

  private async write(to: string, jobs: Loaded[]): Promise<void> {
    const { broker, signal } = this.parts;
    let [left, wasRefused] = [jobs, false];
    while (left.length > 0) {
      signal.throwIfAborted();
      // A refused batch may be partly stored. A single job leaves no doubt, once the batch has had time to land.
      const { plan, moves } = await this.plan(to, left.slice(0, wasRefused ? 1 : 1024));
      const answer = await this.send(plan, moves).catch(explained);
      if (answer instanceof Error) await sleep(RETRY_MS, signal);
      // The broker has dropped every copy as a duplicate, so an earlier plan has replayed these letters.
      if (typeof answer === 'number' && answer <= plan.after && to === broker.names.incoming) plan.after = 0;
      const unmoved = await this.conclude(
        plan,
        moves,
        to !== broker.names.incoming && answer === plan.after + moves.length,
      );
      left = [...unmoved, ...left.slice(moves.length)];
      if (answer instanceof WriteRefused && wasRefused && unmoved.length > 0) {
        await this.removePlan();
        throw new WriteRefused(`${to} refuses jobs: ${answer.message}.`);
      }
      wasRefused = answer instanceof WriteRefused;
    }
    await this.removePlan();
  }

  private async plan(to: string, jobs: Loaded[]): Promise<{ plan: MovePlan; moves: Copied[] }> {
    const { broker, writer } = this.parts;
    const store = async () => {
      await writer.confirmLead();
      const since = writer.events.lastSeq;
      const { created, seq: after } =
        to === broker.names.incoming ? await endOfIncoming(broker) : await writer.to(to).align();
      const moves = firstPlanned(await withCopies(broker, jobs, after), Math.min(broker.maxPayload / 2, 256 * 1024));
      const plan: MovePlan = { to, created, after, since, steps: moves.map(({ step }) => step) };
      await broker.state.put(MOVE_KEY, plan);
      return { plan, moves };
    };
    return this.persistently(store, async (error) => {
      if (!isStorageFull(error) && !isApiError(error, API_ERROR.streamNotFound)) return;
      await this.removePlan();
      throw new WriteRefused(`${to} refuses jobs: ${messageOf(error)}.`);
    });
  }

  /** Resolves with the sequence of the last copy. */
  private send({ to, after }: MovePlan, moves: Copied[]): Promise<number> {
    const { broker, writer } = this.parts;
    const copies = moves.map(({ copy }) => copy);
    if (to === broker.names.incoming) return writer.publisher.publish(copies);
    return writer.to(to).publish(copies.map((copy, index) => (index === 0 ? fenced(copy, after, broker) : copy)));
  }

  /** Records and completes the steps of `plan` whose copies are stored, and returns the rest of `jobs`. */
  private async conclude(plan: MovePlan, jobs: Loaded[], isInRow = false): Promise<Loaded[]> {
    const { broker, writer } = this.parts;
    const { events } = writer;
    const positions = isInRow
      ? plan.steps.map((_, index) => plan.after + 1 + index)
      : await this.persistently(() => findCopies(broker, plan));
    const destination = plan.to === broker.names.incoming ? undefined : writer.to(plan.to);
    // The lane's own doubts end where the plan begins.
    if (destination && !isInRow)
      await this.persistently(() => ifPresent(destination.align({ created: plan.created, seq: plan.after })));
    const stored = new Set<Step>();
    for (const [index, step] of plan.steps.entries()) {
      const seq = positions[index];
      if (seq === undefined) continue;
      stored.add(step);
      events.add(eventOfStep(broker, plan, step, seq));
      if (seq === plan.after + stored.size) destination?.advance(seq);
    }
    // On a full store, removing the sources makes room for the events.
    const isRecorded = await events.tryFlush();
    await this.persistently(() =>
      removeSources(
        broker,
        jobs.filter(({ step }) => stored.has(step)),
      ),
    );
    if (!isRecorded) await this.persistently(() => events.flush());
    for (const step of stored) this.parts.onMoved(step);
    return jobs.filter(({ step }) => !stored.has(step));
  }

  private async removePlan(): Promise<void> {
    const { state } = this.parts.broker;
    await this.persistently(async () => {
      await this.parts.writer.confirmLead();
      const { revision } = await state.get(MOVE_KEY);
      if (revision > 0) await state.remove(revision);
    });
  }

  /** Tries until it works, or this router no longer leads. `onError` may throw to give up. */
  private async persistently<Result>(
    task: () => Promise<Result>,
    onError?: (error: unknown) => Promise<void>,
  ): Promise<Result> {
    const { log, signal } = this.parts;
    for (let tries = 1; ; tries++) {
      try {
        return await task();
      } catch (error) {
        if (signal.aborted) throw error;
        await onError?.(error);
        if (tries === 20) log.warn({}, `Cannot finish a move yet, and will try again: ${messageOf(explained(error))}`);
        await sleep(RETRY_MS, signal);
      }
    }
  }
}
