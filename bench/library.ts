import { resolve } from 'node:path';
import type * as Library from '../src/index.ts';
import { type TestFarm, TIER_STREAMS } from '../test/support/farm.ts';
import { median, pairedRatio, secondsFor, whole } from './measure.ts';

export const library: typeof Library = await import(resolve('dist/index.js'));

/** A router runs for weeks, so it is timed once its code is compiled. Each peer gets the same run-up. */
export const WARM_UP_JOBS = 30_000;

/** Jobs a second: until `submitAll` has every confirmation, and until the last job is in its tier stream. */
export async function submitRates(farm: TestFarm, jobs: Library.JobInput[]) {
  await farm.startRouter();
  const submitter = await library.createSubmitter({ server: farm.url });
  await submitter.submitAll(jobs.slice(0, WARM_UP_JOBS), { again: true });
  await farm.routed();
  for (const stream of TIER_STREAMS) await farm.jsm.streams.purge(stream);
  const confirming = await secondsFor(() => submitter.submitAll(jobs));
  const routing = await secondsFor(() => farm.holds(jobs.length, ...TIER_STREAMS));
  await submitter.close();
  return { confirmed: jobs.length / confirming, routed: jobs.length / (confirming + routing) };
}

/** The first side's rate beside each of the others. */
export function printRates(results: Record<string, number[]>) {
  const sides = Object.entries(results);
  for (const [index, [name, rates]] of sides.entries()) {
    console.log(
      `  ${name}: ${whole(median(rates))} jobs/s${index > 0 ? `; ratio ${pairedRatio(sides[0][1], rates)}` : ''}`,
    );
  }
}
