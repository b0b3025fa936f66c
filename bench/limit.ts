import { RetentionPolicy } from 'nats';
import { jobOf } from './jobs.ts';
import { rateOf } from './drain.ts';
import { cpuSeconds } from './measure.ts';
import { withFarm } from './sides.ts';

/** The broker copies by subject into three work queues, with no router. */
export function brokerAlone(jobs: number) {
  return withFarm({}, async (farm) => {
    await farm.jsm.streams.add({ name: 'source', subjects: ['source.*'] });
    await farm.publishMany(jobs, jobOf, (index) => `source.${index % 3}`);
    const before = cpuSeconds(farm.server.process);
    const copies = [0, 1, 2].map((tier) => `copy-${tier}`);
    for (const [tier, name] of copies.entries()) {
      await farm.jsm.streams.add({
        name,
        retention: RetentionPolicy.Workqueue,
        allow_direct: true,
        sources: [{ name: 'source', filter_subject: `source.${tier}` }],
      });
    }
    await farm.holds(jobs, ...copies);
    const brokerMicros = ((cpuSeconds(farm.server.process) - before) / jobs) * 1e6;
    return { rate: await rateOf(farm, copies, jobs), routerMicros: 0, brokerMicros, peakMb: 0 };
  });
}
