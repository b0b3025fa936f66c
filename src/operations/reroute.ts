import type { Broker } from '../farm/broker.ts';
import { isPaused } from '../farm/gate.ts';
import { poolConsumers, settingsOf } from '../farm/pool.ts';
import { isReason } from '../job/reasons.ts';
import { carryOut, type MoveTally, requireRouter } from '../records/orders.ts';
import { count } from '../text/text.ts';
import { filterOf, type Selection } from './selection.ts';

export interface RerouteOptions {
  dryRun?: boolean;
  /** Called before any job leaves a paused stream for one that is not. It may throw to stop that. */
  onLeavingPause?: (warning: string) => void | Promise<void>;
  onProgress?: (tally: MoveTally) => void;
}

export type Rerouted = Pick<MoveTally, 'moved' | 'stayed' | 'revision'> & {
  stream: string;
  dryRun: boolean;
  warnings: string[];
};

/** Sends a stream's selected jobs through the rules as they are saved now. */
export async function rerouteStream(
  broker: Broker,
  stream: string,
  selection: Selection,
  { dryRun = false, onLeavingPause, onProgress }: RerouteOptions,
): Promise<Rerouted> {
  settingsOf(await broker.revisions.active(), stream);
  await requireRouter(broker);
  const order = { kind: 'reroute', stream, filter: filterOf(selection) } as const;
  const isStopped = async (name: string): Promise<boolean> => isPaused(broker, name, await poolConsumers(broker, name));
  const warnings: string[] = [];
  const forecast =
    dryRun || (await isStopped(stream)) ? await carryOut(broker, { ...order, dryRun: true }, onProgress) : undefined;
  for (const [to, jobs] of forecast && (await isStopped(stream)) ? Object.entries(forecast.moved) : [])
    if (!isReason(to) && !(await isStopped(to)))
      warnings.push(`${stream} is paused and ${to} is not, so ${count(jobs, 'job')} may start at once.`);
  if (warnings.length > 0) await onLeavingPause?.(warnings.join(' '));
  const { moved, stayed, revision, warning } =
    dryRun && forecast ? forecast : await carryOut(broker, order, onProgress);
  return { stream, moved, stayed, revision, dryRun, warnings: warning ? [...warnings, warning] : warnings };
}
