import { createReadStream } from 'node:fs';
import { createInterface } from 'node:readline';
import { DEAD, type TestFarm } from '../support/farm.ts';
import { jobOf, KEPT, WORKED } from './jobs.ts';

/**
 * Accounts for every job from the broker's streams and the workers' logs. It uses none of the router's code, and
 * another NATS client.
 */
export async function audit(farm: TestFarm, confirmed: Uint8Array, workLog: string) {
  const places = [...KEPT, ...WORKED, DEAD];
  /** For each job, the place that routing gave it, as 1 + its index. */
  const placeOf = new Uint8Array(confirmed.length);
  const [stored, finished] = [new Uint8Array(confirmed.length), new Uint8Array(confirmed.length)];
  const found = {
    lost: [] as string[],
    inTwoPlaces: [] as string[],
    storedTwice: [] as string[],
    altered: [] as string[],
    misrouted: [] as string[],
  };

  const see = (id: string, place: string, header: string, body: string, copies: Uint8Array) => {
    const number = Number(id.slice('job-'.length));
    const job = jobOf(number);
    if (body !== job.body || header !== job.header) found.altered.push(id);
    if (!place.startsWith(job.tier === 'mistyped' ? DEAD : job.tier)) found.misrouted.push(id);
    if (placeOf[number] && placeOf[number] !== places.indexOf(place) + 1) found.inTwoPlaces.push(id);
    placeOf[number] = places.indexOf(place) + 1;
    // A work queue forgets the ids of finished jobs when the broker restarts, so a worked job may come twice.
    if (copies[number]++ > 0 && copies === stored && job.tier !== 'worked') found.storedTwice.push(id);
  };
  for (const stream of places) {
    await farm.each(stream, ({ id, headers, body }) => {
      const from = headers.get('Render-From');
      see(id, WORKED.includes(from) ? from : stream, headers.get('X-Check'), body.toString(), stored);
    });
  }
  for await (const line of createInterface(createReadStream(workLog))) {
    const [id, stream, header, body] = line.split('\t');
    see(id, stream, header, body, finished);
  }

  const ranTwice = { quick: 0, long: 0 };
  for (const [number, isConfirmed] of confirmed.entries()) {
    if (isConfirmed && !placeOf[number]) found.lost.push(`job-${number}`);
    if (finished[number] > 1) ranTwice[jobOf(number).kind === 'long' ? 'long' : 'quick']++;
  }
  return { violations: Object.fromEntries(Object.entries(found).filter(([, ids]) => ids.length > 0)), ranTwice };
}
