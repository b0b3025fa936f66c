// A worker of the campaign: worker.js STREAM LOG. It notes each job that it finishes, as it received it.
import { appendFileSync, openSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

const { createWorker, PermanentError } = await import(new URL('../../dist/index.js', import.meta.url).href);
const [stream, file] = process.argv.slice(2);
const log = openSync(file, 'a');

async function handler(job) {
  const { kind } = job.json();
  if (kind === 'broken') throw new PermanentError('broken');
  if (kind === 'flaky' && job.attempt === 1) throw new Error('flaky');
  // In steps, so that time spent frozen is not time spent rendering.
  for (let step = 0; kind === 'long' && step < 80; step++) await sleep(100, undefined, { signal: job.signal });
  appendFileSync(log, `${job.id}\t${stream}\t${job.headers['X-Check']}\t${Buffer.from(job.data).toString()}\n`);
}

for (let tries = 0; tries < 600; tries++) {
  if (await createWorker({ stream, handler, concurrency: 16 }).catch(() => sleep(500))) break;
}
console.log('working');
