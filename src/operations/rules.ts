import { changesBetween } from '../config/changes.ts';
import type { Broker } from '../farm/broker.ts';
import { type LogEntry, readLogEntry } from '../farm/rules-log.ts';
import { NotFoundError } from '../job/errors.ts';

export interface RulesChange extends LogEntry {
  isActive: boolean;
  /** Against the revision before. Absent when that is not known. */
  changes?: string[];
}

/** Newest first, as far back as the log goes. */
export async function rulesLog(broker: Broker, limit: number): Promise<RulesChange[]> {
  const { revisions } = broker;
  const { revision: active, head } = await revisions.active();
  const entries: RulesChange[] = [];
  for (let entry = await readLogEntry(broker, active.number); entry && entries.length < limit;) {
    const { number, hash, host, time } = entry;
    entry = await readLogEntry(broker, number - 1);
    const before = entry?.hash ?? head.revisions.find((revision) => revision.number === number - 1)?.hash;
    const changes =
      before === undefined
        ? undefined
        : changesBetween((await revisions.rules(before)).farm, (await revisions.rules(hash)).farm);
    entries.push({ number, hash, host, time, isActive: number === active.number, changes });
  }
  return entries;
}

/** A revision's routes.yaml as it was saved. By default the active one's. */
export async function rulesText(broker: Broker, given?: number): Promise<{ number: number; text: string }> {
  const number = given ?? (await broker.revisions.active()).revision.number;
  const entry = await readLogEntry(broker, number);
  if (!entry)
    throw new NotFoundError(
      `The text of revision ${number} is not kept. "render-router rules log" lists those that are.`,
    );
  return { number, text: entry.text() };
}
