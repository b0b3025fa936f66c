import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { next } from '../../../src/job/lifecycle.ts';
import { isOpen } from '../../../src/job/record.ts';

const place = { stream: fc.constantFrom('a', 'b'), seq: fc.integer({ min: 1, max: 3 }) };
const kind = (name: string, more = {}) => fc.record({ kind: fc.constant(name), ...more });
const attempt = (outcome?: string) =>
  fc.record({ attempt: fc.constant(1), host: fc.constant('n'), startedAt: fc.nat(3), outcome: fc.constant(outcome) });
const histories = fc.array(
  fc.oneof(
    kind('accepted'),
    kind('placed', {
      ...place,
      priority: fc.constant('normal'),
      cause: fc.constantFrom('routed', 'found', 'rerouted', 'refilled'),
    }),
    kind('started', { ...place, attempt: attempt() }),
    kind('ended', { ...place, attempt: attempt('failed'), state: fc.constantFrom('retrying', 'dead') }),
    kind('ended', { ...place, attempt: attempt('done'), state: fc.constant('done') }),
    kind('dead-lettered', { letter: fc.constant(1), reason: fc.constant('failed'), detail: fc.constant('') }),
    ...['acked', 'cancelled', 'cut-off', 'lost', 'superseded'].map((name) => kind(name)),
  ),
  { maxLength: 12 },
);

/** Calls `check` at each step of many histories. */
function atEachStep(check: (before: any, event: any, after: any) => void) {
  const property = fc.property(histories, (happenings) => {
    let record: any;
    for (const happening of happenings) {
      const event: any = { ...happening, id: 'job', ticket: '1-1' };
      const [before, after] = [record, (record = next(record, event, 0))];
      if (after) check(before, event, after);
    }
  });
  return fc.assert(property, { seed: 13, numRuns: 1500 });
}

test('a job becomes done only on an ack, or on the word of its worker', async () => {
  await atEachStep((before, event, after) => {
    if (after.state === 'done' && before?.state !== 'done')
      expect(event.kind === 'acked' || event.state === 'done').toBe(true);
  });
});

test('done, cancelled and dead are final', async () => {
  await atEachStep((before, _, after) => {
    if (before && !isOpen(before.state) && before.state !== 'lost') expect(after.state).toBe(before.state);
  });
});

test('an event that comes twice changes nothing more', async () => {
  await atEachStep((_, event, after) => expect(next(after, event, 0)).toEqual(after));
});

test('a job that waits or runs has a place, and at most its last attempt is under way', async () => {
  await atEachStep((_, __, { state, stored, attempts }) => {
    if (state === 'waiting' || state === 'running') expect(stored).toBe(true);
    expect(attempts.filter(({ outcome }: any) => !outcome)).toEqual(state === 'running' ? attempts.slice(-1) : []);
  });
});
