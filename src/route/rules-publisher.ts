import { hostname } from 'node:os';
import type { Broker } from '../farm/broker.ts';
import { readLayout } from '../farm/layout.ts';
import type { Roster, RouterPresence } from '../farm/presence.ts';
import { provisionOrFail } from '../farm/provision.ts';
import { activeOf, hashOf, type Revision } from '../farm/revisions.ts';
import { logRevision } from '../farm/rules-log.ts';
import { topologyOf } from '../farm/topology.ts';
import { FarmError, messageOf, UnreachableError } from '../job/errors.ts';
import type { Log } from '../job/log.ts';
import type { Farm } from '../rules/farm.ts';
import { activate, settlePending } from './activation.ts';

export interface RoutesFile {
  bytes: Buffer;
  farm: Farm;
}

/** Long enough for the holder of the active rules to restart. */
const UNHELD_GRACE_MS = 5000;

/**
 * Decides whether this replica's file comes into force.
 *
 * - `starting`: the file wins if the broker has never seen it, or if no live router holds the active rules.
 * - `waiting`: it was superseded and another router holds the active rules. It wins once none has for a while.
 * - `edited`: it just changed, and wins.
 * - `settled`: it has been in force. If another file has won since, this one stays out.
 */
export class RulesPublisher {
  private state: 'starting' | 'waiting' | 'edited' | 'settled' = 'starting';
  private lastHeldAt = 0;
  /** The newest revision that it has seen in force. */
  newest: Pick<Revision, 'number' | 'hash'> | undefined;
  private candidate: RoutesFile | undefined;
  /** The hash of the last good rules. */
  hash: string;
  /** Why the file as it is now cannot come into force. */
  problem: string | undefined;
  private readonly broker: Broker;
  private readonly routers: Roster<RouterPresence>;
  private readonly log: Log;
  private file: RoutesFile;

  constructor(broker: Broker, routers: Roster<RouterPresence>, log: Log, file: RoutesFile) {
    this.broker = broker;
    this.routers = routers;
    this.log = log;
    this.file = file;
    this.hash = hashOf(file.farm);
  }

  /** Whether its file may yet come into force. */
  get hasOffer(): boolean {
    return this.state !== 'settled';
  }

  get isEdited(): boolean {
    return this.state === 'edited';
  }

  edited(file: RoutesFile): void {
    this.candidate = file;
    this.state = 'edited';
  }

  /** A restored store has older rules than were in force. If those were this file's, it wins again. */
  noteActive({ number, hash }: Revision): void {
    const { newest } = this;
    if (newest && number < newest.number && hash !== newest.hash && newest.hash === this.hash) this.state = 'edited';
    this.newest = { number, hash };
  }

  refused(problem: string): void {
    if (problem !== this.problem)
      this.log.error({}, `The routes file is refused, and the last good rules stay in force:\n${problem}`);
    this.problem = problem;
    if (this.state === 'edited') this.state = 'settled';
    this.candidate = undefined;
  }

  async pass(): Promise<void> {
    await readLayout(this.broker);
    const active = activeOf(await settlePending(this.broker));
    const { candidate } = this;
    if (active && !(await this.wins(active.hash))) return;
    const file = candidate ?? this.file;
    const { farm } = file;
    const hash = hashOf(farm);
    try {
      await this.prepare(farm, active?.hash);
    } catch (error) {
      // Such an edit is tried again, since the operator may mend the broker instead of the file.
      if (error instanceof FarmError && !(error instanceof UnreachableError) && candidate) this.problem = error.message;
      throw error;
    }
    const now = active?.hash === hash ? active : activeOf(await activate(this.broker, farm, active?.number));
    if (now?.hash !== hash) return;
    if (now !== active) this.broker.tell(this.broker.names.rollCall('workers'), { rules: hash });
    // The log is a convenience, and a full store must not keep the rules out.
    await logRevision(this.broker, now, hostname(), file.bytes).catch((error: unknown) =>
      this.log.warn({}, `Cannot add revision ${now.number} to the log of rules: ${messageOf(error)}`),
    );
    this.log.info({ revision: now.number, rules: hash }, `The routes file is in force as revision ${now.number}.`);
    [this.file, this.hash, this.newest] = [file, hash, now];
    if (this.candidate !== candidate) return;
    if (candidate) this.problem = undefined;
    [this.candidate, this.state] = [undefined, 'settled'];
  }

  /** Creates what `farm` needs, and fails if the broker cannot give it. */
  private async prepare(farm: Farm, activeHash: string | undefined): Promise<void> {
    const { broker } = this;
    // Under rules that are already in force, one tier stream's trouble is drift, and must not stop the others.
    const specs = topologyOf(broker.names, farm, activeHash === hashOf(farm) ? {} : farm.streams);
    await provisionOrFail(broker, specs, 'create');
    if (
      activeHash === undefined ||
      (await broker.revisions.rules(activeHash)).farm.streamReplicas === farm.streamReplicas
    )
      return;
    await provisionOrFail(
      broker,
      specs.filter(({ name }) => name === broker.names.overflow),
      'repair',
    );
  }

  private async wins(activeHash: string): Promise<boolean> {
    if (this.state === 'settled') return false;
    if (this.state === 'edited' || activeHash === this.hash) return true;
    const holds = (routers: RouterPresence[]): boolean => routers.some(({ rules }) => rules === activeHash);
    if (this.state === 'waiting') {
      if (holds(this.routers.members()) || this.broker.uptimeMs < UNHELD_GRACE_MS) this.lastHeldAt = performance.now();
      return performance.now() - this.lastHeldAt > UNHELD_GRACE_MS;
    }
    if (!(await this.broker.revisions.isStored(this.hash)) || !holds(await this.routers.rollCall(500))) return true;
    this.log.warn(
      { rules: this.hash, active: activeHash },
      'Another router holds newer rules than this routes file. Those stay in force.',
    );
    [this.state, this.lastHeldAt] = ['waiting', performance.now()];
    return false;
  }
}
