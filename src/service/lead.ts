import { setMaxListeners } from 'node:events';
import type { Broker } from '../farm/broker.ts';
import { type Checkpoint, readCheckpoint } from '../farm/checkpoint.ts';
import type { Outgoing } from '../farm/envelope.ts';
import { migrate, NewerLayoutError } from '../farm/layout.ts';
import { type Roster, type RouterPresence, workerRoster } from '../farm/presence.ts';
import { repeat } from '../farm/repeat.ts';
import type { ActiveFarm } from '../farm/revisions.ts';
import type { Log } from '../job/log.ts';
import { recordJobsOfLayout1 } from '../migrate/layout-1.ts';
import { leaderInfo } from '../nats/stored.ts';
import type { Metrics } from '../observe/metrics.ts';
import { Monitor } from '../observe/monitor.ts';
import { StorageLimits } from '../observe/storage.ts';
import { Claims } from '../records/claims.ts';
import type { Step } from '../records/move-plan.ts';
import { Mover } from '../records/mover.ts';
import { Records } from '../records/records.ts';
import { Writer } from '../records/writer.ts';
import { Repairer } from '../route/repair.ts';
import { Routing } from '../route/routing.ts';
import type { Term } from '../route/term.ts';
import { Gates } from '../supervise/gates.ts';
import { announceLetter } from '../supervise/letters.ts';
import { supervise } from '../supervise/supervise.ts';
import type { Supervisor } from '../supervise/supervisor.ts';
import { Room } from './room.ts';

export interface LeadParts {
  broker: Broker;
  routers: Roster<RouterPresence>;
  metrics: Metrics;
  log: Log;
  routerId: string;
  term: Term;
  cacheDirectory: string;
  farm(): ActiveFarm;
}

async function settleRules(broker: Broker, routers: RouterPresence[]): Promise<string | undefined> {
  const answers = await Promise.all(
    routers.map(({ id }) => broker.ask<{ problem?: string }>(broker.names.router(id), { settle: true }, 5000)),
  );
  const refused = answers.findIndex((answer) => answer?.problem !== undefined);
  return refused < 0
    ? undefined
    : `The routes file on ${routers[refused]?.host} is refused, so the last good rules are in force.`;
}

/** Everything that only the lead router does, for one term. */
export class Lead {
  readonly routing: Routing;
  readonly monitor: Monitor;
  readonly term: Term;
  private readonly done: Promise<void>;
  private readonly room: Room;
  private readonly repairer: Repairer;
  private readonly supervisor: Supervisor;
  private readonly ended = new AbortController();
  private readonly counted = new Set<string>();
  private readonly parts: LeadParts;

  constructor(parts: LeadParts, inherited: Checkpoint | undefined) {
    this.parts = parts;
    this.term = parts.term;
    const { broker, log, term } = parts;
    const { signal } = this.ended;
    setMaxListeners(0, signal);
    const writer = new Writer(broker, () => term.confirm());
    const repairer = (this.repairer = new Repairer(broker, log));
    const routing = (this.routing = new Routing(
      { ...parts, writer, onRouted: (stream, jobs) => this.onRouted(stream, jobs), onRefusal: () => repairer.hurry() },
      inherited,
    ));
    const shared = { ...parts, writer, signal, checkpoint: () => routing.checkpoint() };
    this.supervisor = {
      ...shared,
      records: new Records(shared),
      mover: new Mover({ ...shared, onMoved: (step) => this.onMoved(step) }),
      claims: new Claims(broker),
      gates: new Gates(broker, signal),
      workers: workerRoster(broker, signal),
      turns: new Map(),
      settleRules: () => settleRules(broker, parts.routers.members()),
      discount: (stream, seq) => routing.discount(stream, seq),
    };
    const storage = new StorageLimits(broker);
    this.room = new Room(this.supervisor, storage);
    term.isAheadOfStore = () => routing.isAheadOfStore();
    const onDown = (): void => term.noteOutage();
    broker.on('down', onDown);
    signal.addEventListener('abort', () => broker.off('down', onDown));
    this.monitor = new Monitor({
      storage,
      unrecorded: () => routing.unrecorded(),
      ...parts,
      ...this.supervisor,
      syncsEach: () => writer.publisher.syncsEach,
      refusals: () => routing.refusals(),
      drift: () => repairer.drift(),
    });
    this.done = this.run();
  }

  /** Resolves once the writes under way are confirmed and recorded. */
  async stop(): Promise<void> {
    this.ended.abort();
    await this.done;
  }

  private async run(): Promise<void> {
    const { broker, log, signal, writer, records } = this.supervisor;
    broker.listen(broker.names.ask('term'), signal, () => this.term.id);
    await Promise.all([
      this.monitor.run(),
      repeat({ what: 'check the streams', everyMs: 250, signal, log, broker }, () => {
        this.countEvents();
        return this.repairer.passIfDue(this.parts.farm());
      }),
      this.takeOver().then(() => signal.aborted || this.work()),
    ]);
    writer.close();
    await records.index.close();
  }

  /** Goes on from what the last lead has stored. */
  private async takeOver(): Promise<void> {
    const { broker, log, writer, mover } = this.supervisor;
    const taken = new AbortController();
    const signal = AbortSignal.any([this.ended.signal, taken.signal]);
    await repeat({ what: 'take over from the last router', everyMs: 100, signal, log, broker }, async () => {
      await migrate(broker, () => recordJobsOfLayout1(broker, this.parts.farm(), log));
      writer.events.lastSeq = (await leaderInfo(broker, broker.names.events)).state.last_seq;
      writer.resume((await readCheckpoint(broker))?.tails ?? {});
      await writer.learnSyncing();
      await mover.resume();
      taken.abort();
    }).catch((error: unknown) => {
      // The router reads the layout too, and stops.
      if (!(error instanceof NewerLayoutError)) throw error;
      this.ended.abort();
    });
  }

  private async work(): Promise<unknown> {
    const { supervisor, room } = this;
    const { broker, log, signal } = supervisor;
    return Promise.all([
      this.routing.run(signal),
      supervise(supervisor),
      repeat({ what: 'trim the history', everyMs: 0, signal, log, broker }, () =>
        room.pass().finally(() => room.untilDue()),
      ),
    ]);
  }

  private onMoved(step: Step): void {
    if (step.kind === 'queue' && step.parked === 'turn') this.supervisor.turns.get(step.stream)?.wake();
    if (step.kind !== 'letter') return;
    this.parts.metrics.movedToDeadLetters(step.refusal.reason);
    announceLetter(this.parts.broker, step);
  }

  private onRouted(stream: string, passed: Outgoing[]): void {
    const { broker, metrics } = this.parts;
    const { withdrawn } = this.supervisor.writer;
    const jobs = withdrawn.size > 0 ? passed.filter(({ ticket }) => !withdrawn.has(ticket)) : passed;
    metrics.routed(stream, jobs);
    this.room.noteRouted(jobs);
    if (jobs[0]?.parked) this.supervisor.turns.get(jobs[0].destination)?.wake();
    this.monitor.noteRouted(jobs);
    if (stream !== broker.names.deadLetters) return;
    for (const { jobId: id, ticket, refusal } of jobs) {
      if (refusal) broker.announceOutcome({ id, ticket, stream: broker.names.incoming, outcome: refusal.reason });
    }
  }

  private countEvents(): void {
    const { broker, metrics } = this.parts;
    for (const stream of Object.keys(this.parts.farm().streams).filter((name) => !this.counted.has(name))) {
      this.counted.add(stream);
      const count = metrics.outcomes.counterFor(stream);
      broker.listen(broker.names.event(stream, '*'), this.ended.signal, (event) => {
        count(event);
        this.supervisor.records.watchers.hear(event);
      });
    }
  }
}
