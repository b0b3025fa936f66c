import pMap from 'p-map';
import type { Broker } from '../farm/broker.ts';
import type { Checkpoint } from '../farm/checkpoint.ts';
import type { Roster, WorkerPresence } from '../farm/presence.ts';
import type { ActiveFarm } from '../farm/revisions.ts';
import type { Log } from '../job/log.ts';
import type { Claims } from '../records/claims.ts';
import type { Mover } from '../records/mover.ts';
import type { Records } from '../records/records.ts';
import type { Writer } from '../records/writer.ts';
import type { StreamSettings } from '../rules/farm.ts';
import type { Gates } from './gates.ts';

/** What the lead router needs to look after the jobs in the tier streams. */
export interface Supervisor {
  broker: Broker;
  writer: Writer;
  records: Records;
  mover: Mover;
  claims: Claims;
  gates: Gates;
  workers: Roster<WorkerPresence>;
  log: Log;
  signal: AbortSignal;
  farm(): ActiveFarm;
  checkpoint(): Checkpoint | undefined;
  /** Resolves once every router has offered its file as it is now, with why one is refused. */
  settleRules(): Promise<string | undefined>;
  /** For each stream, once it has had a fair turn to give. */
  turns: Map<string, { wake(): void }>;
  /** A job that was held back for this stream has been cancelled. */
  discount(brokerStream: string, incomingSeq: number): void;
}

/** One stream's trouble does not keep the others from their turn. */
export async function eachStream(
  supervisor: Supervisor,
  task: (stream: string, settings: StreamSettings) => Promise<void>,
): Promise<void> {
  const failures: unknown[] = [];
  await pMap(
    Object.entries(supervisor.farm().streams),
    ([stream, settings]) => task(stream, settings).catch((error: unknown) => failures.push(error)),
    { concurrency: 8 },
  );
  if (failures.length > 0) throw failures[0];
}

/** Whether a worker has lately said that it runs this job. */
export function announcedJobs({ workers }: Supervisor, stream: string): (job: { id: string }) => boolean {
  const ids = new Set(
    workers.members().flatMap((worker) => (worker.stream === stream ? worker.jobs.map(({ id }) => id) : [])),
  );
  return ({ id }) => ids.has(id);
}
