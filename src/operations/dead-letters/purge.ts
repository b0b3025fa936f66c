import type { Broker } from '../../farm/broker.ts';
import { removeLetters } from '../../records/remove-letters.ts';
import type { Letters } from './select.ts';

/** Deletes letters for good, and returns how many. */
export async function purgeLetters(broker: Broker, selected: Letters, dryRun = false): Promise<number> {
  let purged = 0;
  for await (const { letters } of selected.select()) {
    if (!dryRun) await removeLetters(broker, letters);
    purged += letters.length;
  }
  return purged;
}
