import { setTimeout as sleep } from 'node:timers/promises';
import { SYNCED } from '../test/support/farm.ts';
import { freePort } from '../test/support/process.ts';
import { library } from './library.ts';
import { median, secondsFor } from './measure.ts';
import { withFarm } from './sides.ts';

const JOBS = 200;

/** What one job costs the broker, beyond what the idle pool costs it anyway in the same time. */
export async function idlePools() {
  console.log('\nMessages a job, into and out of the broker, with idle workers');
  for (const size of [10, 100, 1000]) {
    const port = await freePort();
    await withFarm({ config: `${SYNCED}\nhttp: "127.0.0.1:${port}"` }, async (farm) => {
      await farm.startRouter();
      let started = () => {};
      const options = { server: farm.url, stream: 'render-thumbnails', handler: () => started() };
      const workers: { close(): Promise<void> }[] = [];
      while (workers.length < size) workers.push(await library.createWorker(options));
      // Each worker learns the pool's size within ten seconds.
      await sleep(13_000);
      const messages = async () =>
        fetch(`http://127.0.0.1:${port}/varz`).then(async (answer) =>
          answer.json().then((all: any) => all.in_msgs + all.out_msgs),
        );
      const pulls = farm.nc.subscribe('$JS.API.CONSUMER.MSG.NEXT.render-thumbnails.*', { callback() {} });
      const [delays, before] = [[] as number[], await messages()];
      const seconds = await secondsFor(async () => {
        for (let job = 0; job < JOBS; job++) {
          const start = new Promise<void>((resolve) => (started = resolve));
          delays.push(await secondsFor(() => Promise.all([farm.publish({ tier: 'cpu' }), start])));
          await sleep(20);
        }
      });
      const [busy, pulled] = [(await messages()) - before, pulls.getReceived()];
      await sleep(seconds * 1000);
      const idle = (await messages()) - before - busy;
      const figures = [(busy - idle - pulled) / JOBS, pulled / JOBS, idle / seconds / size, median(delays) * 1000].map(
        (figure) => figure.toFixed(1),
      );
      console.log(
        `  ${size} workers: ${figures[0]} messages, of them ${figures[1]} pulls; idle ${figures[2]} a worker a second; start after ${figures[3]} ms`,
      );
      await Promise.all(workers.map((worker) => worker.close()));
    });
  }
}
