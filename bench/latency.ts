import { setTimeout as sleep } from 'node:timers/promises';
import { TIER_STREAMS } from '../test/support/farm.ts';
import { jobOf } from './jobs.ts';
import { inTurn, median, pairedRatio, quantile } from './measure.ts';
import { baseline, ours, type Side, withFarm } from './sides.ts';

const [WARM_UP, JOBS] = [2000, 6000];

const millisOf = (timestamp: string) =>
  Date.parse(`${timestamp.slice(0, 19)}Z`) + Number(`0${timestamp.slice(19, -1)}`) * 1000;

/** From the publish call to the time that the broker stamps on the copy in the tier stream. */
function delays(side: Side) {
  return withFarm({}, async (farm) => {
    await side(farm);
    const sentAt: number[] = [];
    for (const start = performance.now(); sentAt.length < JOBS; await sleep(1)) {
      while (sentAt.length < Math.min(JOBS, performance.now() - start)) {
        farm.nc.publish('render.incoming', jobOf(sentAt.length));
        sentAt.push(performance.timeOrigin + performance.now());
      }
    }
    await farm.holds(JOBS, ...TIER_STREAMS);
    const found: number[] = [];
    for (const stream of TIER_STREAMS) {
      await farm.each(stream, ({ body, headers }) => {
        const { frame } = JSON.parse(body.toString());
        if (frame >= WARM_UP) found.push(millisOf(headers.last('Nats-Time-Stamp')) - sentAt[frame]);
      });
    }
    if (found.length !== JOBS - WARM_UP) throw new Error('Not every job arrived once');
    return found;
  });
}

export async function latency() {
  console.log('\nDelay from publish to tier stream, at 1,000 jobs/s');
  const runs = await inTurn({ ours: () => delays(ours), go: () => delays(baseline('pool')) });
  for (const share of [0.5, 0.99]) {
    const [mine, theirs] = [runs.ours, runs.go].map((rounds) => rounds.map((values) => quantile(values, share)));
    console.log(
      `  p${share * 100}: ${median(mine).toFixed(2)} ms; Go baseline ${median(theirs).toFixed(2)} ms; ratio ${pairedRatio(mine, theirs)}`,
    );
  }
}
