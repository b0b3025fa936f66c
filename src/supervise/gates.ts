import type { Broker } from '../farm/broker.ts';
import { type Gate, lockGate, readGate, unlockGate } from '../farm/gate.ts';
import type { PoolConsumer } from '../farm/pool.ts';
import { MOVE_KEY, type MovePlan } from '../records/move-plan.ts';
import { Turns } from '../system/async.ts';

interface Lock {
  users: number;
  turns: Turns;
  /** Set while this router has the gate locked. */
  gate?: Gate;
}

/** The lead's locks on streams' gates. A gate stays locked for as long as any of its tasks needs that. */
export class Gates {
  private readonly broker: Broker;
  private readonly signal: AbortSignal;
  private readonly locks = new Map<string, Lock>();

  constructor(broker: Broker, signal: AbortSignal) {
    this.broker = broker;
    this.signal = signal;
  }

  /** Runs `task` while the stream hands out no job. */
  async whileLocked<Result>(stream: string, task: (consumers: PoolConsumer[]) => Promise<Result>): Promise<Result> {
    const lock = this.lockOf(stream);
    lock.users++;
    try {
      const { consumers } = await lock.turns.take(async () => {
        const locked = await lockGate(this.broker, stream);
        lock.gate ??= locked.gate;
        return locked;
      });
      return await task(consumers);
    } finally {
      lock.users--;
      // The task's own result stands, and a gate that stays locked is opened by the next `openIfUnused`.
      await this.openIfUnused(stream).catch(() => {});
    }
  }

  /** Also opens a gate that a router or a command has left locked. */
  openIfUnused(stream: string, isStillPaused = false): Promise<void> {
    const { broker } = this;
    const lock = this.lockOf(stream);
    return lock.turns.take(async () => {
      if (lock.users > 0 || !(lock.gate ?? (await readGate(broker, stream)).lock ?? isStillPaused)) return;
      // Until its plan is finished, a half-moved job lies in two streams.
      const { value: plan } = await broker.state.get<MovePlan>(MOVE_KEY, 'steps');
      const isThisRouters = lock.gate !== undefined && !this.signal.aborted;
      if (!isThisRouters && plan?.steps.some(({ job }) => job.stream === stream)) return;
      await unlockGate(broker, stream, lock.gate);
      lock.gate = undefined;
    });
  }

  private lockOf(stream: string): Lock {
    return this.locks.getOrInsertComputed(stream, () => ({ users: 0, turns: new Turns() }));
  }
}
