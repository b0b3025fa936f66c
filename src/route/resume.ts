import type { Broker } from '../farm/broker.ts';
import type { Checkpoint } from '../farm/checkpoint.ts';
import type { Log } from '../job/log.ts';
import { getMessage, leaderInfo, nanosOf, scan } from '../nats/stored.ts';
import { restartAt } from './activation.ts';

/** The last job stored no later than `time`, in a stream that was restored or lost its tail. */
async function lastBefore(broker: Broker, time: string, lastSeq: number): Promise<{ through: number; time: string }> {
  const { incoming, submit } = broker.names;
  const second = new Date(Number(time.slice(0, -9)) * 1000).toISOString();
  const near = await getMessage(broker, incoming, { start_time: second, next_by_subj: submit });
  let through = (near?.seq ?? lastSeq + 1) - 1;
  search: for await (const page of scan(broker, incoming, { from: through + 1, to: lastSeq })) {
    for (const job of page) {
      if (job.time > time) break search;
      through = job.seq;
    }
  }
  const job = through > 0 ? await getMessage(broker, incoming, { seq: through }) : undefined;
  return { through, time: job?.time ?? time };
}

/** Where to go on, given that the incoming stream may no longer be the one that `saved` describes. */
export async function resumePoint(broker: Broker, saved: Checkpoint | undefined, log: Log): Promise<Checkpoint> {
  const { incoming } = broker.names;
  const { created: journal, state, config } = await leaderInfo(broker, incoming);
  const afresh: Checkpoint = { journal, through: 0, time: '0', behind: {} };
  const anchor = saved?.through ? await getMessage(broker, incoming, { seq: saved.through }) : undefined;
  const intact = anchor ? anchor.time === saved?.time : saved?.journal === journal && state.last_seq >= saved.through;

  let point = saved && intact ? { ...saved, journal } : afresh;
  const recreated = saved?.journal !== journal && (state.messages === 0 || nanosOf(state.first_ts) >= nanosOf(journal));
  if (saved?.through && !intact && !recreated) {
    const { through, time } = await lastBefore(broker, saved.time, state.last_seq);
    point = {
      journal,
      through,
      time,
      behind: Object.fromEntries(Object.entries(saved.behind).filter(([, seq]) => seq < through)),
    };
  }
  if (saved?.through && !intact)
    log.warn({ from: point.through + 1 }, `${incoming} was recreated, restored or cut short.`);
  await restartAt(broker.revisions, journal, intact || recreated ? Infinity : point.through + 1);
  const base = Math.max(0, (config.first_seq ?? 0) - 1);
  return base > 0 ? { ...point, base, through: Math.max(point.through, base) } : point;
}
