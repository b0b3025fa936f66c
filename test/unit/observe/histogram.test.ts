import * as fc from 'fast-check';
import { Histogram as Reference, Registry } from 'prom-client';
import { expect, test } from 'vitest';
import { Histogram } from '../../../src/observe/histogram.ts';

const about = { name: 'wait_seconds', help: 'A wait.', labelNames: ['stream'] };
const buckets = [0.25, 1, 5];

test("it prints what prom-client's histogram prints", async () => {
  const quarters = fc.array(fc.nat(30), { minLength: 1 });
  const property = fc.asyncProperty(quarters, async (values) => {
    const [ours, theirs] = [new Registry(), new Registry()];
    const series = new Histogram(about, buckets, ours).addSeries({ stream: 'a' });
    const reference = new Reference({ ...about, buckets, registers: [theirs] });
    for (const value of values) {
      series.observe(value / 4);
      reference.observe({ stream: 'a' }, value / 4);
    }
    expect(await ours.metrics()).toBe(await theirs.metrics());
  });
  await fc.assert(property, { seed: 1 });
});
