import { WriteRefused } from '../broker/batch.ts';
import { type Repeat, repeat } from '../broker/repeat.ts';
import type { Order, OrderNews, Tally } from '../broker/orders.ts';
import { settingsOf } from '../broker/pool.ts';
import type { OpenRuns } from '../broker/runs.ts';
import { NOTICE_CONSUMERS } from '../broker/topology.ts';
import { FarmError, UnreachableError } from '../job/errors.ts';
import { cancelCopies } from './cancel.ts';
import { type NoticeReader, readNotices } from './notices.ts';
import type { Supervisor } from './parts.ts';
import { Reports } from './reports.ts';
import type { AgainInMs } from './spent.ts';
import { Sweeper } from './sweep.ts';
import { WaitingMoves } from './waiting-moves.ts';

export interface SupervisionParts extends Supervisor {
  openRuns: OpenRuns;
  replay(order: Extract<Order, { kind: 'replay' }>): Promise<Tally>;
}

async function carryOutOrder(
  parts: SupervisionParts,
  moves: WaitingMoves,
  order: Order & { id: string },
  tries: number,
): Promise<AgainInMs> {
  const { broker, revisions } = parts;
  if (!/^\w+$/.test(order.id)) return undefined;
  const tell = (news: OrderNews): void => broker.tell(broker.names.orderResult(order.id), news);
  try {
    if (order.kind === 'cancel') return await cancelCopies(broker, revisions, order.tickets, tries);
    if (order.kind === 'replay') {
      tell({ done: true, tally: await parts.replay(order) });
      return undefined;
    }
    const farm = await revisions.active();
    settingsOf(farm, order.stream);
    const { state } = await broker.jsm.streams.info(broker.names.tierStream(order.stream));
    const plan = { lastSeq: state.last_seq, rules: farm.revision.hash };
    const whole = await moves.run(order.stream, plan, (tally) => tell({ tally }));
    tell({ done: true, tally: { ...whole, revision: farm.revision.number } });
  } catch (error) {
    const isFinal =
      error instanceof WriteRefused ||
      error instanceof TypeError ||
      (error instanceof FarmError && !(error instanceof UnreachableError));
    if (!isFinal) throw error;
    tell({ done: true, error: error.message });
  }
  return undefined;
}

/** Everything that the lead router does for jobs after they are routed, until `signal`. */
export async function supervise(parts: SupervisionParts, signal: AbortSignal): Promise<void> {
  const { broker, log } = parts;
  const moves = new WaitingMoves(parts, signal);
  const reports = new Reports(parts);
  const sweeper = new Sweeper(parts, moves, reports, parts.openRuns);
  const every = (everyMs: Repeat['everyMs'], what: string, pass: () => Promise<void>): Promise<void> =>
    repeat({ what, everyMs, signal, log, broker }, pass);
  const reading = (reader: NoticeReader): Promise<void> =>
    every(0, `read the ${reader.consumer}`, () => readNotices(broker, reader, signal, log));
  await Promise.all([
    reading({ consumer: NOTICE_CONSUMERS.reports, width: 256, handle: (notice, sent) => reports.handle(notice, sent) }),
    reading({
      consumer: NOTICE_CONSUMERS.orders,
      width: 1,
      handle: ({ info }, sent) => carryOutOrder(parts, moves, sent as Order & { id: string }, info.deliveryCount),
    }),
    every(500, 'expire jobs', () => sweeper.expire()),
    every(
      () => Math.max(2000, Object.keys(parts.farm().streams).length * 100),
      'look for forgotten jobs',
      () => sweeper.findForgotten(),
    ),
    every(2000, 'check the records of runs', () => sweeper.checkRecords()),
  ]);
}
