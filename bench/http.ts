import { Agent, request } from 'node:http';
import { json } from 'node:stream/consumers';
import { jobOf } from './jobs.ts';
import { library, printRates } from './library.ts';
import { inTurn, secondsFor } from './measure.ts';
import { withFarm } from './sides.ts';

const agent = new Agent({ keepAlive: true });
const post = (url: string, body: string) =>
  new Promise<any>((resolve, reject) =>
    request(url, { method: 'POST', agent }, (response) => resolve(json(response)))
      .on('error', reject)
      .end(body),
  );

function rate(way: 'http' | 'library', perCall: number, calls: number) {
  return withFarm({}, async (farm) => {
    const url = `${await (await farm.startRouter()).http()}/api/jobs`;
    const submitter = await library.createSubmitter({ server: farm.url });
    const batches = Array.from({ length: calls * 2 }, (_, call) =>
      Array.from({ length: perCall }, (_, index) => jobOf(call * perCall + index)),
    );
    const send = async (some: string[][]) => {
      for (const jobs of some) {
        const receipts = await (way === 'http' ? post(url, jobs.join('\n')) : submitter.submitAll(jobs));
        if (receipts.filter(({ seq }) => seq).length !== perCall) throw new Error('Not every job was accepted');
      }
    };
    await send(batches.slice(0, calls));
    const seconds = await secondsFor(() => send(batches.slice(calls)));
    await submitter.close();
    return (perCall * calls) / seconds;
  });
}

export async function overHttp() {
  for (const [perCall, calls] of [
    [10_000, 4],
    [1, 1000],
  ]) {
    console.log(`\nSubmitting ${perCall} jobs of 500 bytes in each call, one call at a time`);
    printRates(
      await inTurn({ HTTP: () => rate('http', perCall, calls), library: () => rate('library', perCall, calls) }),
    );
  }
}
