import { createReadStream } from 'node:fs';
import { createInterface } from 'node:readline';
import { DEAD } from '../support/farm.ts';
import type { Rig } from './rig.ts';
import { jobOf, KEPT, WORKED } from './jobs.ts';

/**
 * Accounts for every job from the broker's streams and the workers' logs. It uses none of the router's code, and
 * another NATS client.
 */
export async function audit({ farm, workLog, cancels }: Rig, confirmed: Uint8Array) {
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
    ranAfterCancel: [] as string[],
    misreported: [] as string[],
  };

  const see = (id: string, place: string, header: string, body: string, copies: Uint8Array) => {
    const number = Number(id.slice('job-'.length));
    const job = jobOf(number);
    if (body !== job.body || header !== job.header) found.altered.push(id);
    if (!place.startsWith(job.tier === 'mistyped' ? DEAD : job.tier)) found.misrouted.push(id);
    // A replay goes by the rules of its own time.
    if (placeOf[number] && job.kind !== 'broken' && placeOf[number] !== places.indexOf(place) + 1)
      found.inTwoPlaces.push(id);
    placeOf[number] = places.indexOf(place) + 1;
    if (copies[number]++ > 0 && copies === stored) found.storedTwice.push(id);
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
    const id = `job-${number}`;
    if (isConfirmed && !placeOf[number] && !cancels.has(id)) found.lost.push(id);
    if (placeOf[number] && ['waiting', 'unrouted'].includes(cancels.get(id)!)) found.ranAfterCancel.push(id);
    if (finished[number] > 1) ranTwice[jobOf(number).kind === 'long' ? 'long' : 'quick']++;
  }
  // What `why` says of each job, asked as `why` asks it, but many at a time.
  const numbers = [...confirmed.keys()].filter((number) => confirmed[number]);
  for (let start = 0; start < numbers.length; start += 500) {
    const ids = numbers.slice(start, start + 500).map((number) => `job-${number}`);
    const answer = await farm.nc.request('render.ask.records', JSON.stringify({ ids, most: 1 }), { timeout: 120_000 });
    for (const [index, [record]] of answer.json<any[][]>().entries()) {
      const [number, id] = [numbers[start + index], ids[index]];
      const place = places[placeOf[number] - 1];
      const isKept = stored[number] && KEPT.includes(place);
      const truths = [
        finished[number] && 'done',
        stored[number] && (isKept ? 'waiting' : 'dead'),
        cancels.has(id) && !stored[number] && 'cancelled',
      ];
      if (!truths.includes(record?.state) || (isKept && record.stream !== place))
        found.misreported.push(`${id} (${record?.state}, ${truths.filter(Boolean).join()})`);
    }
  }
  return { violations: Object.fromEntries(Object.entries(found).filter(([, ids]) => ids.length > 0)), ranTwice };
}
