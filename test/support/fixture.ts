import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { type FarmOptions, TestFarm } from './farm.ts';
import type { Process } from './process.ts';

/** A farm of the test's own, with no router yet. */
export function openFarm(options?: FarmOptions) {
  const farm = new TestFarm();
  onTestFinished(() => farm.close());
  return farm.open(options);
}

export async function runningFarm(options?: FarmOptions) {
  const farm = await openFarm(options);
  return { farm, router: await farm.startRouter() };
}

/** Ends the process with the test. */
export function owned<P extends Process>(process: P, signal?: NodeJS.Signals) {
  onTestFinished(async () => {
    await process.stop(signal);
  });
  return process;
}

export function scratchDirectory() {
  const directory = mkdtempSync(join(tmpdir(), 'render-router-'));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true, maxRetries: 3 }));
  return directory;
}

const DATA = process.env.RENDER_ROUTER_TEST_DATA;

/** Outside test data, or undefined where it is not at hand. */
export function outsideData(file: string) {
  return DATA ? JSON.parse(readFileSync(join(DATA, file), 'utf8')) : undefined;
}

export const numbered = (count: number, prefix = 'job-') =>
  Array.from({ length: count }, (_, index) => `${prefix}${index}`);

/** How `found` differs from each of `wanted` exactly once. */
export function tally(found: string[], wanted: string[]) {
  const seen = new Set(found);
  return { lost: wanted.filter((id) => !seen.has(id)).length, doubled: found.length - seen.size };
}

export const EXACTLY_ONCE = { lost: 0, doubled: 0 };
