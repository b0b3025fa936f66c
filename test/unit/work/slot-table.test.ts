import { expect, test } from 'vitest';
import { SlotTable } from '../../../src/work/slot-table.ts';

test('the keeper adopts a job as it was started, and then the worker cannot withdraw it', () => {
  const table = SlotTable.withSlots(2);
  const time = '1798897957915766828';
  const job = { stream: 'pool', seq: 2 ** 40, time, id: 'Szene  ü 1', ticket: `7-${time}`, priority: 'low' } as const;
  const held = { job: { ...job, earlierAttempts: 0 }, reply: `$JS.ACK.pool.low.1.7.7.${time}.0`, startedAt: 1000 };
  table.start(1, held);
  expect([table.adopt(0, 1000), table.adopt(1, 999), table.adopt(1, 1000)]).toEqual([undefined, undefined, held]);
  expect(table.withdraw(1)).toBe(false);
});
