import { setTimeout as sleep } from 'node:timers/promises';
import { TIER_STREAMS } from '../test/support/farm.ts';
import { checkArrivedOnce } from './drain.ts';
import { jobOf } from './jobs.ts';
import { inTurn, median, pairedRatio, quantile } from './measure.ts';
import { baseline, ours, type Side, withFarm } from './sides.ts';

const [JOBS, APART_MS] = [1500, 10];
/** In its first seconds, Node is still compiling the router. */
const SPANS = { 'seconds 5 to 15': [500, JOBS] };

const millisOf = (timestamp: string) =>
  Date.parse(`${timestamp.slice(0, 19)}Z`) + Number(`0${timestamp.slice(19, -1)}`) * 1000;

/** From the publish call to the time that the broker stamps on the copy in the tier stream. */
function delays(side: Side) {
  return withFarm({}, async (farm) => {
    await side(farm);
    const sentAt: number[] = [];
    for (const start = performance.now(); sentAt.length < JOBS; await sleep(1)) {
      while (sentAt.length < Math.min(JOBS, (performance.now() - start) / APART_MS)) {
        farm.nc.publish('render.incoming', jobOf(sentAt.length));
        sentAt.push(performance.timeOrigin + performance.now());
      }
    }
    await farm.holds(JOBS, ...TIER_STREAMS);
    const found: number[] = [];
    for (const stream of TIER_STREAMS) {
      await farm.each(stream, ({ body, headers }) => {
        const { frame } = JSON.parse(body.toString());
        found[frame] = millisOf(headers.last('Nats-Time-Stamp')) - sentAt[frame];
      });
    }
    await checkArrivedOnce(farm, TIER_STREAMS, JOBS);
    return found;
  });
}

export async function latency() {
  console.log('\nDelay from publish to tier stream, at 100 jobs/s');
  const runs = await inTurn({ ours: () => delays(ours), go: () => delays(baseline('pool')) });
  for (const [span, [from, to]] of Object.entries(SPANS)) {
    for (const share of [0.5, 0.99]) {
      const [mine, theirs] = [runs.ours, runs.go].map((rounds) =>
        rounds.map((values) => quantile(values.slice(from, to), share)),
      );
      const both = `${median(mine).toFixed(2)} ms; Go baseline ${median(theirs).toFixed(2)} ms`;
      console.log(`  ${span}, p${share * 100}: ${both}; ratio ${pairedRatio(mine, theirs)}`);
    }
  }
}
