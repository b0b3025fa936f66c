import { readFileSync } from 'node:fs';
import type { Process } from '../test/support/process.ts';

export const quantile = (values: number[], share: number) =>
  values.toSorted((a, b) => a - b)[Math.min(values.length - 1, Math.floor(values.length * share))];

export const median = (values: number[]) => quantile(values, 0.5);

export const whole = (value: number) => Math.round(value).toLocaleString('en-US');

const TICKS_A_SECOND = 100;

/** User and system time, from Linux's /proc. */
export function cpuSeconds({ child }: Process) {
  const fields = readFileSync(`/proc/${child.pid}/stat`, 'utf8').split(') ')[1].split(' ');
  return (Number(fields[11]) + Number(fields[12])) / TICKS_A_SECOND;
}

export function memoryMb({ child }: Process, which: 'VmHWM' | 'VmRSS' = 'VmHWM') {
  return Number(new RegExp(`${which}:\\s+(\\d+)`).exec(readFileSync(`/proc/${child.pid}/status`, 'utf8'))![1]) / 1024;
}

export async function secondsFor(task: () => unknown) {
  const start = performance.now();
  await task();
  return (performance.now() - start) / 1000;
}

export async function medianSeconds(times: number, task: () => unknown) {
  const samples: number[] = [];
  for (let round = 0; round < times; round++) samples.push(await secondsFor(task));
  return median(samples);
}

export const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 5);

/** Runs the sides in turn, `ROUNDS` times, and gives each side's results. */
export async function inTurn<Result>(sides: Record<string, () => Promise<Result>>) {
  const results: Record<string, Result[]> = Object.fromEntries(Object.keys(sides).map((name) => [name, []]));
  for (let round = 0; round < ROUNDS; round++) {
    // What ran just before affects a side, so the order alternates.
    const order = round % 2 === 0 ? Object.entries(sides) : Object.entries(sides).toReversed();
    for (const [name, side] of order) results[name].push(await side());
  }
  return results;
}

/** The median of the ratios within each round. */
export const pairedRatio = (ours: number[], theirs: number[]) =>
  median(ours.map((value, round) => value / theirs[round])).toFixed(2);

/** A command that fails would be timed as very fast. */
export async function succeeds(running: Promise<{ code: number; output: string }>, expected = /^/) {
  const { code, output } = await running;
  if (code > (expected.source === '^' ? 0 : 1) || !expected.test(output)) throw new Error(output);
}
