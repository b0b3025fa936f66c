import { type Repeat, repeat } from '../broker/repeat.ts';
import type { OpenRuns } from '../broker/runs.ts';
import { NOTICE_CONSUMERS } from '../broker/topology.ts';
import { type NoticeReader, readNotices } from './notices.ts';
import { carryOutOrder, type GivenOrder, type OrderParts } from './orders.ts';
import { Reports } from './reports.ts';
import { Sweeper } from './sweep.ts';
import { WaitingMoves } from './waiting-moves.ts';

export interface SupervisionParts extends OrderParts {
  openRuns: OpenRuns;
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
      handle: ({ info }, sent) => carryOutOrder(parts, moves, sent as GivenOrder, info.deliveryCount),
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
