import { FarmError } from '../job/errors.ts';
import { Bucket } from './bucket.ts';
import type { Broker } from './connect.ts';

/** The version of everything that a farm stores, in every stream and bucket. */
export const LAYOUT = 1;

const KEY = 'layout';

export class NewerLayoutError extends FarmError {}

/** Brings a farm from the version before to its own. It may be cut off anywhere and run again, by two routers too. */
export type Migration = () => Promise<void>;

const stateOf = (broker: Broker): Bucket => new Bucket(broker, broker.names.stateBucket);

async function readEntry(broker: Broker): Promise<{ version: number; revision: number }> {
  const { value, revision } = await stateOf(broker).get<{ version: number }>(KEY, 'version');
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

/** Runs the migrations that the farm lacks, each under the version that it leads to, and records each when it is whole. */
export async function migrate(broker: Broker, migrations: Record<number, Migration>): Promise<void> {
  for (;;) {
    const { version, revision } = await readEntry(broker);
    if (version === LAYOUT && revision > 0) return;
    const next = Math.min(version + 1, LAYOUT);
    if (next > version) await migrations[next]?.();
    await stateOf(broker).put(KEY, { version: next }, { expect: revision });
  }
}
