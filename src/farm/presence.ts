import { lastToken } from '../job/subject.ts';
import { sleep } from '../system/async.ts';
import type { Broker } from './broker.ts';

export const ANNOUNCE_EVERY_MS = 1000;
const SILENT_MS = 3500;
const ROLL_CALL_MS = 150;

export interface Member {
  id: string;
  host: string;
  /** Set on the last announcement. */
  leaving?: boolean;
}

export interface RouterPresence extends Member {
  /** The hash of the last good rules in its file. */
  rules: string;
  /** Why its file is not in force, if it cannot be. */
  problem?: string;
}

export interface WorkerPresence extends Member {
  stream: string;
  slots: number;
  jobs: { id: string; seq: number; startedAt: number }[];
  /** Attempts since it started. */
  done?: number;
  failed?: number;
  doneMsAgo?: number;
  /** Its last failure, while it is benched. */
  sick?: string;
  drained?: boolean;
  /** How many slots it has, whether or not it takes jobs now. */
  capacity?: number;
  /** Whether it takes the retries that other hosts offer. */
  takesOffers?: boolean;
}

type Kind = 'routers' | 'workers';

/** Announces a member now, each second and at each roll call, and says goodbye on `signal`. It returns what announces it at once. */
export function announce(
  broker: Broker,
  kind: Kind,
  subject: string,
  signal: AbortSignal,
  presence: () => Member,
): () => void {
  const send = (): void => broker.tell(subject, presence());
  const timer = setInterval(send, ANNOUNCE_EVERY_MS);
  broker.listen(broker.names.rollCall(kind), signal, send);
  signal.addEventListener('abort', () => {
    clearInterval(timer);
    broker.tell(subject, { ...presence(), leaving: true });
  });
  send();
  return send;
}

/** Who has announced themselves lately. */
export class Roster<Presence extends Member> {
  private readonly seen = new Map<string, { presence: Presence; at: number }>();
  private readonly broker: Broker;
  private readonly kind: Kind;
  private readonly read: (message: Record<string, unknown>, subject: string) => Presence;

  constructor(
    broker: Broker,
    kind: Kind,
    signal: AbortSignal,
    read: (message: Record<string, unknown>, subject: string) => Presence,
  ) {
    this.broker = broker;
    this.kind = kind;
    this.read = read;
    broker.listen(kind === 'routers' ? broker.names.routers : broker.names.workers('*'), signal, (message, subject) => {
      const presence = this.read(message, subject);
      if (message.leaving) this.seen.delete(presence.id);
      else this.seen.set(presence.id, { presence, at: performance.now() });
    });
  }

  /** Asks everyone to announce themselves now, and returns those who did. */
  async rollCall(waitMs = ROLL_CALL_MS): Promise<Presence[]> {
    const asked = performance.now();
    this.broker.tell(this.broker.names.rollCall(this.kind), {});
    await sleep(waitMs);
    return [...this.seen.values()].filter(({ at }) => at >= asked).map(({ presence }) => presence);
  }

  get size(): number {
    return this.seen.size;
  }

  members(): Presence[] {
    const now = performance.now();
    for (const [id, { at }] of this.seen) if (now - at > SILENT_MS) this.seen.delete(id);
    return [...this.seen.values()].map(({ presence }) => presence);
  }
}

const textOf = (value: unknown, most = 200): string => (typeof value === 'string' ? value.slice(0, most) : '');

const amountOf = (value: unknown): number | undefined => (typeof value === 'number' && value >= 0 ? value : undefined);

export function routerRoster(broker: Broker, signal: AbortSignal): Roster<RouterPresence> {
  return new Roster(broker, 'routers', signal, ({ id, host, rules, problem }) => ({
    id: textOf(id),
    host: textOf(host),
    rules: textOf(rules),
    problem: textOf(problem, 2000) || undefined,
  }));
}

/** Workers in any language may announce, so nothing in a message is taken on trust. */
export function workerRoster(broker: Broker, signal: AbortSignal): Roster<WorkerPresence> {
  return new Roster(
    broker,
    'workers',
    signal,
    ({ id, host, slots, jobs, done, failed, doneMsAgo, sick, drained, capacity, takesOffers }, subject) => ({
      done: amountOf(done),
      failed: amountOf(failed),
      doneMsAgo: amountOf(doneMsAgo),
      sick: textOf(sick) || undefined,
      drained: drained === true,
      capacity: amountOf(capacity),
      takesOffers: takesOffers === true,
      id: textOf(id),
      host: textOf(host),
      stream: lastToken(subject),
      slots: amountOf(slots) ?? 1,
      jobs: (Array.isArray(jobs) ? jobs : []).map((job: Record<string, unknown>) => ({
        id: textOf(job.id, 256),
        seq: Number(job.seq),
        startedAt: Number(job.startedAt),
      })),
    }),
  );
}

/** The workers that answer one roll call. */
export async function presentWorkers(broker: Broker): Promise<WorkerPresence[]> {
  const listening = new AbortController();
  const workers = await workerRoster(broker, listening.signal).rollCall();
  listening.abort();
  return workers;
}
