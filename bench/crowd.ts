import { resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { SHIPPED_ROUTES, TIER_STREAMS, type TestFarm } from '../test/support/farm.ts';
import { Process } from '../test/support/process.ts';
import { jobOf } from './jobs.ts';
import { library, printRates } from './library.ts';
import { inTurn, secondsFor } from './measure.ts';
import { withFarm } from './sides.ts';

const [JOBS, SIZE] = [90_000, 1000];
const routes = SHIPPED_ROUTES.replace('gpu, gpu-xl]', 'gpu, gpu-xl, idle, unserved]')
  .replace('streams:\n', 'streams:\n  idle:\n  unserved:\n')
  .replace(
    'routes:\n',
    'routes:\n  - { name: idle, tier: idle, to: idle }\n  - { name: unserved, tier: unserved, to: unserved }\n',
  );

async function routingRate(farm: TestFarm) {
  const submitter = await library.createSubmitter({ server: farm.url });
  const jobs = Array.from({ length: JOBS }, (_, index) => jobOf(index));
  const seconds = await secondsFor(() =>
    submitter.submitAll(jobs, { again: true }).then(() => farm.holds(JOBS, ...TIER_STREAMS)),
  );
  await submitter.close();
  return JOBS / seconds;
}

function rateBeside(workers: number, waiters: number) {
  return withFarm({ routes }, async (farm) => {
    await farm.startRouter();
    const members = farm.own(
      new Process(process.execPath, [resolve('bench/crowd-members.ts'), farm.url, String(workers), String(waiters)]),
    );
    await members.printed(/ready/, 300_000);
    await sleep(5000);
    return routingRate(farm);
  });
}

export async function crowd() {
  console.log(`\nSubmitting and routing ${JOBS} jobs, beside ${SIZE} idle workers and ${SIZE} waiters`);
  printRates(await inTurn({ 'beside them': () => rateBeside(SIZE, SIZE), alone: () => rateBeside(0, 0) }));
}
