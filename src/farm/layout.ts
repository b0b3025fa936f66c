import { FarmError } from '../job/errors.ts';
import type { Broker } from './broker.ts';

/** The version of everything that a farm stores, in every stream and bucket. */
export const LAYOUT = 2;

const KEY = 'layout';

export class NewerLayoutError extends FarmError {}

async function readEntry(broker: Broker): Promise<{ version: number; revision: number }> {
  const { value, revision } = await broker.state.get<{ version: number }>(KEY, 'version');
  // The first release stored no version.
  const version = value?.version ?? 1;
  if (version <= LAYOUT) return { version, revision };
  throw new NewerLayoutError(
    `The farm "${broker.names.namespace}" is stored in layout ${version}, and this render-router knows layouts up to ${LAYOUT}. Upgrade render-router on this machine.`,
  );
}

/** The farm's version. Throws if a newer release wrote it. */
export async function readLayout(broker: Broker): Promise<number> {
  return (await readEntry(broker)).version;
}

/** For what reads or writes jobs' records. */
export async function requireCurrentLayout(broker: Broker): Promise<void> {
  const version = await readLayout(broker);
  if (version === LAYOUT) return;
  await broker.revisions.active();
  throw new FarmError(
    `The farm "${broker.names.namespace}" is still stored in layout ${version}. Stop its older routers and start one of this release, which migrates it.`,
  );
}

/**
 * Runs `migration`, and then records the version. It may be cut off anywhere and run again. It runs for every new lead,
 * and must see for itself what is left to do, since a router of the first release may have led meanwhile.
 */
export async function migrate(broker: Broker, migration: () => Promise<void>): Promise<void> {
  const { version, revision } = await readEntry(broker);
  await migration();
  if (version < LAYOUT) await broker.state.put(KEY, { version: LAYOUT }, { expect: revision });
}
