import { setTimeout as sleep } from 'node:timers/promises';
import { DEAD, TIER_STREAMS } from '../test/support/farm.ts';
import { run } from '../test/support/process.ts';
import { jobOf } from './jobs.ts';
import {
  cpuSeconds,
  inTurn,
  median,
  medianSeconds,
  memoryMb,
  pairedRatio,
  ROUNDS,
  secondsFor,
  succeeds,
  whole,
} from './measure.ts';
import { fill, withFarm } from './sides.ts';

async function printTime(name: string, task: () => unknown) {
  console.log(`  ${name}: ${whole((await medianSeconds(ROUNDS, task)) * 1000)} ms`);
}

export function deepFarm() {
  console.log('\nWith 1,000,000 jobs waiting and 100,000 dead letters');
  return withFarm({}, async (farm) => {
    const router = await farm.startRouter();
    await fill(farm, 1_100_000, (index) => jobOf(index, 500, 11));
    await farm.routed();
    await router.get('/healthz');
    for (const path of ['/metrics', '/api/status', '/']) await printTime(path, () => router.get(path));
    await printTime('status', () => succeeds(farm.cli(['status']), /render-print/));
    await printTime('why', () => succeeds(farm.cli(['why', JSON.parse(jobOf(987_655)).id]), /is waiting/));
    await printTime('dlq list', () => succeeds(farm.cli(['dlq', 'list']), /100,000 jobs/));
    await printTime('dlq list --where', () =>
      succeeds(farm.cli(['dlq', 'list', '--where', 'vram_gb > 40']), /unknown-tier/),
    );
    await printTime('dlq show', () => succeeds(farm.cli(['dlq', 'show', JSON.parse(jobOf(11 * 50_000)).id])));
    let frame = 500_000;
    await printTime('cancel', () => succeeds(farm.cli(['cancel', JSON.parse(jobOf((frame += 11))).id])));

    const replay = farm.spawn('dlq', 'replay', '--all', '--set', 'tier=gpu');
    let peakMb = 0;
    const seconds = await secondsFor(async () => {
      while (replay.alive) {
        peakMb = Math.max(
          peakMb,
          await Promise.resolve(replay)
            .then(memoryMb)
            .catch(() => 0),
        );
        await sleep(50);
      }
      await farm.routed();
    });
    if ((await farm.count(DEAD)) > 0 || (await farm.count(...TIER_STREAMS)) !== 1_100_000 - ROUNDS)
      throw new Error(replay.output);
    console.log(
      `  dlq replay, once: ${whole(100_000 / seconds)} jobs/s; peak ${whole(peakMb)} MB, and ${whole(memoryMb(router))} MB in the router`,
    );
  });
}

export function startUp() {
  console.log('\nWhole commands');
  return withFarm({}, async (farm) => {
    await farm.startRouter();
    let frame = 0;
    const timed = (task: () => Promise<unknown>) => () => medianSeconds(7, task);
    const runs = await inTurn({
      'bare node': timed(() => run(process.execPath, ['-e', ''])),
      'submit of one job': timed(() => succeeds(farm.cli(['submit'], jobOf(frame++)))),
      explain: timed(() => succeeds(farm.cli(['explain'], jobOf(1)))),
      status: timed(() => succeeds(farm.cli(['status']), /render-print/)),
    });
    for (const [name, times] of Object.entries(runs))
      console.log(`  ${name}: ${whole(median(times) * 1000)} ms; ratio ${pairedRatio(times, runs['bare node'])}`);
  });
}

export function idle() {
  console.log('\nIdle for 30 s, with ten workers');
  return withFarm({}, async (farm) => {
    const router = await farm.startRouter();
    const workers = Array.from({ length: 10 }, () => farm.spawn('work', 'render-thumbnails', '--', 'true'));
    for (const worker of workers) await worker.printed(/Working on/);
    await sleep(15_000);
    const groups = { router: [router], 'ten workers': workers, broker: [farm.server.process] };
    const used = () =>
      Object.values(groups).map((group) => group.reduce((sum, process) => sum + cpuSeconds(process), 0));
    const before = used();
    await sleep(30_000);
    for (const [index, seconds] of used().entries())
      console.log(`  ${Object.keys(groups)[index]}: ${(((seconds - before[index]) / 30) * 100).toFixed(1)}% of a core`);
  });
}
