import { setTimeout as sleep } from 'node:timers/promises';
import { DEAD, type FarmOptions, type TestFarm, TIER_STREAMS } from '../test/support/farm.ts';
import { jobOf } from './jobs.ts';
import { cpuSeconds, inTurn, median, memoryMb, pairedRatio, whole } from './measure.ts';
import { fill, type Side, withFarm } from './sides.ts';

export interface Load extends FarmOptions {
  jobs: number;
  job?: (index: number) => string;
  streams?: string[];
}

export async function checkArrivedOnce(farm: TestFarm, streams: string[], jobs: number) {
  const seen = new Uint8Array(jobs);
  for (const stream of streams)
    await farm.each(stream, ({ body }) => seen[Number(/"frame":(\d+)/.exec(body.toString('latin1', 0, 200))![1])]++);
  const wrong = seen.filter((copies) => copies !== 1).length;
  if (wrong > 0) throw new Error(`${wrong} of ${jobs} jobs did not arrive exactly once`);
}

/** From the first stored copy to the last, by the broker's own clock. */
export async function rateOf(farm: TestFarm, streams: string[], jobs: number) {
  const states = (await Promise.all(streams.map((stream) => farm.jsm.streams.info(stream))))
    .map(({ state }) => state)
    .filter(({ messages }) => messages);
  const millis =
    Math.max(...states.map(({ last_ts }) => Date.parse(last_ts))) -
    Math.min(...states.map(({ first_ts }) => Date.parse(first_ts)));
  await checkArrivedOnce(farm, streams, jobs);
  return (jobs / millis) * 1000;
}

export function drain(side: Side, load: Load) {
  const { jobs, job = jobOf, streams = [...TIER_STREAMS, DEAD] } = load;
  return withFarm(load, async (farm) => {
    await (load.config?.includes('always') === false ? farm.publishMany(jobs, job) : fill(farm, jobs, job));
    const brokerCpu = () => farm.servers.reduce((sum, { process }) => sum + cpuSeconds(process), 0);
    const brokerBefore = brokerCpu();
    const router = await side(farm);
    const routerBefore = cpuSeconds(router);
    for (const end = Date.now() + 600_000; (await farm.count(...streams)) < jobs; await sleep(streams.length * 25)) {
      if (Date.now() > end || !router.alive) throw new Error(`The backlog was not drained:\n${router.output}`);
    }
    const costs = {
      routerMicros: ((cpuSeconds(router) - routerBefore) / jobs) * 1e6,
      brokerMicros: ((brokerCpu() - brokerBefore) / jobs) * 1e6,
      peakMb: memoryMb(router),
    };
    return { rate: await rateOf(farm, streams, jobs), ...costs };
  });
}

type Drained = Awaited<ReturnType<typeof drain>>;

/** The first side's rate is compared with each of the others. */
export async function compareDrains(title: string, sides: Record<string, () => Promise<Drained>>) {
  console.log(`\n${title}`);
  const results = Object.entries(await inTurn(sides));
  const rates = (runs: Drained[]) => runs.map(({ rate }) => rate);
  for (const [index, [name, runs]] of results.entries()) {
    const middle = (key: keyof Drained) => median(runs.map((run) => run[key]));
    const ratio = index === 0 ? '' : `; ratio ${pairedRatio(rates(results[0][1]), rates(runs))}`;
    const cpu = `${middle('routerMicros').toFixed(1)} µs router + ${middle('brokerMicros').toFixed(1)} µs broker a job`;
    console.log(
      `  ${name}: ${whole(middle('rate'))} jobs/s; ${cpu}; peak ${whole(Math.max(...runs.map(({ peakMb }) => peakMb)))} MB${ratio}`,
    );
  }
}
