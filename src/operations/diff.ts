import { changesBetween } from '../config/changes.ts';
import type { Broker } from '../farm/broker.ts';
import { presentWorkers } from '../farm/presence.ts';
import { provision } from '../farm/provision.ts';
import type { ActiveFarm } from '../farm/revisions.ts';
import { topologyOf } from '../farm/topology.ts';
import { stampOf } from '../job/message.ts';
import { PRIORITIES } from '../job/priority.ts';
import { Refusal } from '../job/reasons.ts';
import { ifPresent } from '../nats/errors.ts';
import { scan, streamInfo } from '../nats/stored.ts';
import { type Decision, destinationOf, Rules } from '../rules/decide.ts';
import type { Farm } from '../rules/farm.ts';
import { count } from '../text/text.ts';

const EXAMPLES = 3;

export interface Shift {
  from: string;
  to: string;
  jobs: number;
  examples: string[];
}

/** What an edit would change. */
export interface Preview {
  revision: number;
  changes: string[];
  jobsChecked: number;
  jobsMoved: number;
  moves: Shift[];
  warnings: string[];
  /** What would keep the file from coming into force. */
  conflicts: string[];
}

function placesOf(before: Decision, after: Decision): [string, string] {
  const [from, to] = [destinationOf(before), destinationOf(after)];
  if (from !== to || before.outcome instanceof Refusal || after.outcome instanceof Refusal) return [from, to];
  return [`${from} (${before.outcome.priority})`, `${to} (${after.outcome.priority})`];
}

async function replayHistory(broker: Broker, active: Rules, edited: Rules, { most, onProgress }: PreviewOptions) {
  const state = (await streamInfo(broker, broker.names.incoming))?.state;
  const total = Math.min(most, state?.messages ?? 0);
  const to = state?.last_seq ?? 0;
  const shifts = new Map<string, Shift>();
  let jobsChecked = 0;
  for await (const page of scan(broker, broker.names.incoming, { from: to - most + 1, to })) {
    for (const job of page) {
      const before = active.decide(job);
      const [from, place] = placesOf(before, edited.decide(job));
      if (from === place) continue;
      const shift = shifts.getOrInsert(`${from} ${place}`, { from, to: place, jobs: 0, examples: [] });
      if (++shift.jobs <= EXAMPLES) shift.examples.push(before.id ?? stampOf(job));
    }
    onProgress((jobsChecked += page.length), total);
  }
  const moves = [...shifts.values()].toSorted((a, b) => b.jobs - a.jobs);
  return { jobsChecked, jobsMoved: moves.reduce((sum, { jobs }) => sum + jobs, 0), moves };
}

async function strandedStreams(broker: Broker, active: ActiveFarm, edited: Farm, moves: Shift[]): Promise<string[]> {
  const workers = await presentWorkers(broker);
  const fedBy = ({ routes }: Farm): Set<string> => new Set(routes.flatMap((route) => ('to' in route ? route.to : [])));
  const [fedBefore, fedAfter] = [fedBy(active.rules.farm), fedBy(edited)];
  const warnings: string[] = [];
  for (const stream of fedBefore) {
    const jobs = fedAfter.has(stream) ? 0 : (await streamInfo(broker, broker.names.tierStream(stream)))?.state.messages;
    if (jobs)
      warnings.push(
        `${stream} would be left with ${count(jobs, 'job')}. Keep its workers, or run "render-router reroute ${stream}".`,
      );
  }
  for (const [stream, { requires }] of Object.entries(edited.streams)) {
    const before = active.streams[stream]?.requires;
    const raised = Object.keys(requires).filter((name) => before && (requires[name] ?? 0) > (before[name] ?? 0));
    if (raised.length > 0)
      warnings.push(`${stream} would require more ${raised.join(', ')}. Workers that fall short stop taking jobs.`);
  }
  for (const stream of fedAfter) {
    const gains = !fedBefore.has(stream) || moves.some(({ to }) => to === stream);
    if (!gains || workers.some((worker) => worker.stream === stream)) continue;
    const pools = await Promise.all(
      PRIORITIES.map((priority) => ifPresent(broker.jsm.consumers.info(broker.names.tierStream(stream), priority))),
    );
    if (!pools.some((pool) => pool?.num_waiting)) warnings.push(`${stream} would get jobs, but has no worker.`);
  }
  return warnings;
}

export interface PreviewOptions {
  /** How many of the newest jobs to try. */
  most: number;
  onProgress: (done: number, total: number) => void;
}

/** Compares `edited` with the running farm. Only reads. */
export async function preview(broker: Broker, edited: Farm, options: PreviewOptions): Promise<Preview> {
  const active = await broker.revisions.active();
  const history = await replayHistory(broker, active.rules, new Rules(edited), options);
  const plan = await provision(broker, topologyOf(broker.names, edited), 'plan');
  return {
    revision: active.revision.number,
    changes: changesBetween(active.rules.farm, edited),
    ...history,
    warnings: await strandedStreams(broker, active, edited, history.moves),
    conflicts: plan.flatMap(({ kind, message }) => (kind === 'conflict' ? message : [])),
  };
}
