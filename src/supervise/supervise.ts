import { readGate } from '../farm/gate.ts';
import { type Repeat, repeat } from '../farm/repeat.ts';
import { NOTICE_CONSUMERS } from '../farm/topology.ts';
import { PRIORITIES } from '../job/priority.ts';
import { getMessage } from '../nats/stored.ts';
import type { StreamSettings } from '../rules/farm.ts';
import { answerQuestions } from './answers.ts';
import { forgetWithdrawn } from './cancel.ts';
import { expire } from './expire.ts';
import { FairTurns } from './fair-turns.ts';
import { ForgottenJobs } from './forgotten.ts';
import { type NoticeReader, readNotices } from './notices.ts';
import { carryOutOrder, type GivenOrder } from './orders.ts';
import { grantWishes, promote } from './priorities.ts';
import { alignWith, Reconciler } from './reconcile.ts';
import { Reports } from './reports.ts';
import { Rescuer } from './rescue.ts';
import { eachStream, type Supervisor } from './supervisor.ts';

const FACT_BYTES_A_PASS = 4 * 1024 * 1024;
/** A pass costs a few requests a stream, so a large farm is checked less often. */
const PASS_MS = { least: 1500, perStream: 100 };

/** Opens the gates that a router or a command has left locked, unless an order that is half done still needs one. */
async function openStaleGates(supervisor: Supervisor, wasLocked: Set<string>): Promise<void> {
  const { broker, gates } = supervisor;
  await eachStream(supervisor, async (stream) => {
    // A command holds a lock only for a moment, so once is not enough.
    const isStale = wasLocked.delete(stream);
    if (!(await readGate(broker, stream)).lock) return;
    if (!isStale) return void wasLocked.add(stream);
    if (!(await getMessage(broker, broker.names.notices, { last_by_subj: broker.names.orders })))
      await gates.openIfUnused(stream);
  });
}

/** Everything that the lead router does for jobs after they are routed, until its term ends. */
export async function supervise(supervisor: Supervisor): Promise<void> {
  const { broker, log, signal, records } = supervisor;
  const reports = new Reports(supervisor);
  const [forgotten, rescuer] = [new ForgottenJobs(supervisor, reports), new Rescuer(supervisor, reports)];
  const [reconcilers, wasLocked] = [new Map<string, Reconciler>(), new Set<string>()];
  const every = (everyMs: Repeat['everyMs'], what: string, pass: () => Promise<void>): Promise<void> =>
    repeat({ what, everyMs, signal, log, broker }, pass);
  const passMs = (): number =>
    Math.max(PASS_MS.least, Object.keys(supervisor.farm().streams).length * PASS_MS.perStream);
  const reading = (reader: NoticeReader): Promise<void> =>
    every(0, `read the ${reader.consumer}`, () => readNotices(broker, reader, signal, log));
  const turning: Promise<void>[] = [];
  const startTurns = async (stream: string, { fairBy }: StreamSettings): Promise<void> => {
    if (supervisor.turns.has(stream)) return;
    // A stream that is no longer fair may still have parked jobs.
    const parked = await records.index.call(
      'tallies',
      PRIORITIES.map((priority) => ({ stream, shelf: `turn-${priority}` as const, handedOut: 0 })),
    );
    if (fairBy === undefined && parked.every(({ waiting }) => waiting === 0)) return;
    const turns = new FairTurns(supervisor, stream);
    supervisor.turns.set(stream, turns);
    turning.push(every(0, `give turns in ${stream}`, () => turns.pass()));
  };
  answerQuestions(supervisor);
  await Promise.all([
    records.follow(),
    reading({ consumer: NOTICE_CONSUMERS.reports, width: 256, handle: (notice, sent) => reports.handle(notice, sent) }),
    reading({
      consumer: NOTICE_CONSUMERS.orders,
      width: 1,
      handle: (_, sent) => carryOutOrder(supervisor, sent as GivenOrder),
    }),
    every(500, 'expire and promote jobs', () =>
      eachStream(supervisor, async (stream, settings) => {
        await startTurns(stream, settings);
        await expire(supervisor, stream, settings);
        if (settings.promoteAfterMs !== undefined && (await records.freshen()))
          await promote(supervisor, stream, settings);
      }),
    ),
    every(500, 'change priorities', async () => {
      const streams = await records.index.call('streamsWishing');
      if (streams.length > 0) await records.catchUp();
      for (const stream of streams) await grantWishes(supervisor, stream);
    }),
    every(passMs, 'look for forgotten jobs', () =>
      eachStream(supervisor, (stream, settings) => forgotten.find(stream, settings)),
    ),
    every(passMs, 'open the gates', () => openStaleGates(supervisor, wasLocked)),
    every(passMs, 'compare the records with the streams', async () => {
      forgetWithdrawn(supervisor);
      if (!(await records.freshen())) return;
      await eachStream(supervisor, (stream) =>
        reconcilers.getOrInsertComputed(stream, () => new Reconciler(supervisor, stream)).pass(),
      );
      await alignWith(supervisor, broker.names.deadLetters);
    }),
    every(passMs, 'look for silent workers', async () => {
      if (!(await records.freshen())) return;
      await eachStream(supervisor, (stream, settings) => rescuer.rescue(stream, settings));
      await rescuer.checkClaims();
      await records.facts.read(supervisor.farm().rules.farm, FACT_BYTES_A_PASS);
    }),
  ]);
  await Promise.all(turning);
}
