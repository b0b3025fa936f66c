import type { Broker } from '../broker/connect.ts';
import { carryOut, countMoved, type Edit, requireRouter } from '../broker/orders.ts';
import { jobIdOf } from '../job/message.ts';
import type { Rules } from '../rules/decide.ts';
import { sleep } from '../system/async.ts';
import { resubmission } from './replay.ts';
import type { Selected } from './select.ts';

export interface ReplayOptions {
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
}

function add(result: Replayed, destination: string, jobs: number): void {
  result.replayed += jobs;
  countMoved(result.destinations, destination, jobs);
}

/** Has the router replay the selected letters, one order at a time, while the next page is read. */
export async function orderReplay(
  broker: Broker,
  selected: AsyncIterable<Selected>,
  { edits, rate = Infinity, created, onProgress }: ReplayOptions,
): Promise<Replayed> {
  await requireRouter(broker);
  const result: Replayed = { replayed: 0, destinations: {}, stayed: 0 };
  const orderSize = Math.min(4096, Math.ceil(rate / 10));
  const startedAt = performance.now();
  let [ordered, read] = [0, 0];
  const replayPage = async ({ letters, page }: Selected): Promise<void> => {
    for (let start = 0; start < letters.length; start += orderSize) {
      const seqs = letters.slice(start, start + orderSize).map(({ seq }) => seq);
      if (rate < Infinity) await sleep(Math.max(0, startedAt + (ordered / rate) * 1000 - performance.now()));
      ordered += seqs.length;
      const { moved, stayed } = await carryOut(broker, { kind: 'replay', seqs, created, edits });
      for (const [destination, jobs] of Object.entries(moved)) add(result, destination, jobs);
      result.stayed += stayed;
      onProgress(read + start + seqs.length);
    }
    onProgress((read += page.length));
  };
  const pages = selected[Symbol.asyncIterator]();
  for (let next = await pages.next(); !next.done;) [next] = await Promise.all([pages.next(), replayPage(next.value)]);
  return result;
}

export type Forecast = { id: string } & ({ to: string } | { stays: string });

/** Where each letter would go now. Changes nothing. */
export async function forecastReplay(
  broker: Broker,
  selected: AsyncIterable<Selected>,
  edits: Edit[],
  rules: Rules,
): Promise<Replayed & { jobs: Forecast[] }> {
  const result = { replayed: 0, destinations: {}, stayed: 0, jobs: [] as Forecast[] };
  for await (const { letters } of selected) {
    for (const letter of letters) {
      const copy = await resubmission(broker, letter, edits, rules);
      if (typeof copy === 'string') result.stayed++;
      else add(result, copy.destination, 1);
      result.jobs.push({
        id: jobIdOf(letter),
        ...(typeof copy === 'string' ? { stays: copy } : { to: copy.destination }),
      });
    }
  }
  return result;
}
