import { resolve } from 'node:path';
import type * as Library from '../src/index.ts';
import { median, pairedRatio, whole } from './measure.ts';

export const library: typeof Library = await import(resolve('dist/index.js'));

/** The first side's rate beside each of the others. */
export function printRates(results: Record<string, number[]>) {
  const sides = Object.entries(results);
  for (const [index, [name, rates]] of sides.entries()) {
    console.log(
      `  ${name}: ${whole(median(rates))} jobs/s${index > 0 ? `; ratio ${pairedRatio(sides[0][1], rates)}` : ''}`,
    );
  }
}
