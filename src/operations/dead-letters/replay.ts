import type { Broker } from '../../farm/broker.ts';
import { jobIdOf } from '../../job/message.ts';
import { isSubmittedAgain, resubmission } from '../../records/copies.ts';
import { carryOut, countMoved, requireRouter } from '../../records/orders.ts';
import { destinationOf, type Rules } from '../../rules/decide.ts';
import { type Edit, editOf } from '../../rules/edit.ts';
import { sleep } from '../../system/async.ts';
import { SUBMITTED_AGAIN } from '../../text/totals.ts';
import { findRecords } from '../ask-lead.ts';
import type { Letters, Selected } from './select.ts';

interface ReplayOptions {
  edits: Edit[];
  /** Jobs a second. */
  rate: number | undefined;
  /** When the dead-letter stream was created. */
  created: string;
  onProgress: (lettersRead: number) => void;
}

export interface Replayed {
  replayed: number;
  /** By the stream or dead-letter reason that the current rules give. */
  destinations: Record<string, number>;
  /** Letters that cannot be replayed. */
  stayed: number;
  /** Those of them whose id has been submitted again. */
  superseded: number;
}

function add(result: Replayed, destination: string, jobs: number): void {
  result.replayed += jobs;
  countMoved(result.destinations, destination, jobs);
}

/** Has the router replay the selected letters, one order at a time, while the next page is read. */
async function orderReplay(
  broker: Broker,
  selected: AsyncIterable<Selected>,
  { edits, rate = Infinity, created, onProgress }: ReplayOptions,
): Promise<Replayed> {
  await requireRouter(broker);
  const result: Replayed = { replayed: 0, destinations: {}, stayed: 0, superseded: 0 };
  const orderSize = Math.min(4096, Math.ceil(rate / 10));
  const startedAt = performance.now();
  let [ordered, read] = [0, 0];
  const replayPage = async ({ letters, read: size }: Selected): Promise<void> => {
    for (let start = 0; start < letters.length; start += orderSize) {
      const seqs = letters.slice(start, start + orderSize).map(({ seq }) => seq);
      if (rate < Infinity) await sleep(Math.max(0, startedAt + (ordered / rate) * 1000 - performance.now()));
      ordered += seqs.length;
      const { moved, stayed, superseded = 0 } = await carryOut(broker, { kind: 'replay', seqs, created, edits });
      for (const [destination, jobs] of Object.entries(moved)) add(result, destination, jobs);
      result.stayed += stayed;
      result.superseded += superseded;
      onProgress(read + start + seqs.length);
    }
    onProgress((read += size));
  };
  const pages = selected[Symbol.asyncIterator]();
  for (let next = await pages.next(); !next.done;) [next] = await Promise.all([pages.next(), replayPage(next.value)]);
  return result;
}

export type Forecast = { id: string } & ({ to: string } | { stays: string });

/** Where each letter would go now. Changes nothing. */
async function forecastReplay(
  broker: Broker,
  selected: AsyncIterable<Selected>,
  edits: Edit[],
  rules: Rules,
): Promise<Replayed & { jobs: Forecast[] }> {
  const result = { replayed: 0, destinations: {}, stayed: 0, superseded: 0, jobs: [] as Forecast[] };
  for await (const { letters } of selected) {
    const newest = await findRecords(broker, letters.map(jobIdOf), 1);
    for (const [index, letter] of letters.entries()) {
      const copy = isSubmittedAgain(letter, newest[index]?.[0])
        ? SUBMITTED_AGAIN
        : await resubmission(broker, letter, edits);
      const fate = typeof copy === 'string' ? { stays: copy } : { to: destinationOf(rules.decide(copy)) };
      if (copy === SUBMITTED_AGAIN) result.superseded++;
      if (fate.to === undefined) result.stayed++;
      else add(result, fate.to, 1);
      result.jobs.push({ id: jobIdOf(letter), ...fate });
    }
  }
  return result;
}

export interface ReplayRequest {
  /** New values by field. */
  set?: [name: string, value: string][];
  rate?: number;
  dryRun?: boolean;
  onProgress?: (read: number, total: number) => void;
}

export function replayDeadLetters(
  broker: Broker,
  letters: Letters,
  { set = [], rate, dryRun, onProgress }: ReplayRequest,
): Promise<Replayed & { jobs?: Forecast[] }> {
  const { rules, created, toRead } = letters;
  const edits = set.map(([name, value]) => editOf(name, value, rules.farm));
  if (dryRun) return forecastReplay(broker, letters.select(), edits, rules);
  return orderReplay(broker, letters.select(), {
    edits,
    rate,
    created,
    onProgress: (read) => onProgress?.(read, toRead),
  });
}
