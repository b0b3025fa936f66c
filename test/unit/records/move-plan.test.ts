import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { firstPlanned, positionsOf } from '../../../src/records/move-plan.ts';
import { Unclaimed } from '../../../src/records/unclaimed.ts';

const SEEDED = { seed: 13, numRuns: 500 };
const ticketOf = (index: number) => `${index + 1}-1700000000000000000`;
/** For each job, whether a worker has finished it since, and how many of them a write stored before it was cut off. */
const cutOffWrites = fc
  .array(fc.boolean(), { minLength: 1, maxLength: 30 })
  .chain((finished) => fc.tuple(fc.constant(finished), fc.nat(finished.length), fc.nat(100)));

test('a plan finds exactly the copies that a cut-off write stored, finished ones included', async () => {
  const property = fc.property(cutOffWrites, ([finished, stored, after]) => {
    const steps: any[] = finished.map((_, index) => ({ job: { ticket: ticketOf(index) } }));
    const present = new Map(
      finished
        .slice(0, stored)
        .flatMap((isGone, index) => (isGone ? [] : [[after + 1 + index, ticketOf(index)] as const])),
    );
    expect(positionsOf({ after, steps }, after + stored, present)).toEqual(
      steps.map((_, index) => (index < stored ? after + 1 + index : undefined)),
    );
  });
  await fc.assert(property, SEEDED);
});

test("someone else's message is never taken for a copy", () => {
  const steps: any[] = [0, 1].map((index) => ({ job: { ticket: ticketOf(index) } }));
  expect(positionsOf({ after: 5, steps }, 7, new Map([[6, 'other']]))).toEqual([undefined, undefined]);
});

test('plans take the moves in order, at least one each, and within their size', async () => {
  const property = fc.property(fc.array(fc.nat(300), { minLength: 1 }), fc.nat(2000), (sizes, planBytes) => {
    const moves: any[] = sizes.map((size) => ({ step: 'x'.repeat(size), copy: { header: '', body: [] } }));
    const planned = firstPlanned(moves, planBytes);
    expect(planned).toEqual(moves.slice(0, Math.max(1, planned.length)));
    if (planned.length > 1)
      expect(JSON.stringify(planned.map(({ step }) => step)).length).toBeLessThanOrEqual(planBytes + 1);
  });
  await fc.assert(property, SEEDED);
});

test('a new forwarder recognises exactly the jobs that the last one wrote', async () => {
  const property = fc.property(cutOffWrites, ([finished, stored, after]) => {
    const [tickets, ackedAt] = [new Map<number, string>(), new Map<number, number>()];
    for (const [index, isGone] of finished.slice(0, stored).entries()) {
      if (isGone) ackedAt.set(after + 1 + index, 1.8e12);
      else tickets.set(after + 1 + index, ticketOf(index));
    }
    const unclaimed = new Unclaimed(after, tickets, ackedAt);
    expect(finished.map((_, index) => unclaimed.claim(ticketOf(index)))).toEqual(
      finished.map((_, index) => (index < stored ? after + 1 + index : undefined)),
    );
  });
  await fc.assert(property, SEEDED);
});
