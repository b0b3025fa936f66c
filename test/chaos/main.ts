import { createHash } from 'node:crypto';
import { cpSync, mkdtempSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { median, memoryMb, whole } from '../../bench/measure.ts';
import { readDuration } from '../../src/config/units.ts';
import { findNatsServer } from '../../src/embedded/find-server.ts';
import { until } from '../support/process.ts';
import { audit } from './checker.ts';
import { faultsFor } from './faults.ts';
import { jobOf, KEPT, WORKED } from './jobs.ts';
import { Rig } from './rig.ts';

const text = (fallback: string) => ({ type: 'string', default: fallback }) as const;
const { values } = parseArgs({
  options: { seed: text('1'), duration: text('2m'), rate: text('800'), outage: text('5s'), servers: text('3') },
});
const [durationMs, outageMs] = [values.duration, values.outage].map((given) => readDuration(given) ?? NaN);
const rate = Number(values.rate);
if (!(durationMs > 0 && outageMs > 0 && rate > 0))
  throw new Error('Usage: npm run chaos -- [--seed 1] [--duration 2m] [--rate 800] [--outage 5s] [--servers 1]');

const rig = new Rig(values.servers === '1');
const FAULTS = faultsFor(rig);

let rolls = 0;
const below = (limit: number) =>
  createHash('sha256').update(`${values.seed} ${rolls++}`).digest().readUInt32BE() % limit;

/** Every kind once, in a seeded order, and then rounds with each kind as often as it asks. */
function* schedule() {
  const shuffled = (names: string[]) =>
    names
      .map((name) => ({ name, rank: below(1e9) }))
      .sort((a, b) => a.rank - b.rank)
      .map(({ name }) => name);
  yield* shuffled(Object.keys(FAULTS));
  for (;;)
    yield* shuffled(
      Object.entries(FAULTS).flatMap(([name, [times]]) =>
        Array<string>(Math.floor(times + below(100) / 100)).fill(name),
      ),
    );
}

const confirmed = new Uint8Array(Math.ceil((rate * durationMs) / 1000));

/** Keeps to the rate, and catches up after an outage. A job that is not confirmed may or may not arrive. */
async function submit(rig: Rig, startedAt: number, signal: AbortSignal) {
  const { createSubmitter } = await import(resolve('dist/index.js'));
  const submitter = await createSubmitter({ server: rig.farm.url });
  while (!signal.aborted && rig.sent < confirmed.length) {
    const due = Math.min(confirmed.length, rig.sent + rate / 2, ((performance.now() - startedAt) / 1000) * rate);
    const sending: Promise<unknown>[] = [sleep(25)];
    while (rig.sent < due) {
      const number = rig.sent++;
      const { body, header } = jobOf(number);
      sending.push(
        submitter.submit(body, { headers: { 'X-Check': header } }).then(
          () => (confirmed[number] = 1),
          () => sleep(250),
        ),
      );
    }
    await Promise.all(sending);
  }
  await submitter.close();
}

async function injectFaults(rig: Rig, until: number) {
  const recoveries = new Map<string, number[]>();
  const memory: number[] = [];
  for (const name of schedule()) {
    if (performance.now() > until) break;
    // Each fault is to meet jobs in flight.
    await sleep(500 + below(1000));
    const end = await FAULTS[name][1](rig, { below, outageSeconds: outageMs / 1000 });
    const seconds = await rig.probe();
    await end?.();
    await rig.probe();
    const dead = [...rig.routers, ...rig.workers].find((process) => !process.alive);
    if (dead) throw new Error(`A process has ended by itself:\n${dead.output.slice(-3000)}`);
    recoveries.set(name, [...(recoveries.get(name) ?? []), seconds]);
    memory.push(memoryMb(rig.routers[0], 'VmRSS'));
    console.log(`${memory.length}. ${name}: routing again after ${seconds.toFixed(1)} s; ${whole(rig.sent)} jobs sent`);
  }
  return { recoveries, memory };
}

/** The checker is worth something only if it notices a loss and a double. */
async function plantFaults(rig: Rig) {
  const { farm } = rig;
  const stream = (await farm.count(KEPT[0])) > 1 ? KEPT[0] : KEPT[1];
  const [lost, doubled] = (await farm.read(stream)).filter(({ id }) => !rig.cancels.has(id));
  const [lostId, doubledId] = [lost.id, doubled.id];
  await farm.jsm.streams.deleteMessage(stream, lost.seq, false);
  await farm.publish(
    doubled.body,
    { 'Render-Job-Id': doubledId, 'X-Check': doubled.headers.get('X-Check') },
    doubled.subject,
  );
  await until('the checker to notice both', async () => {
    const { violations } = await audit(rig, confirmed);
    return violations.lost?.includes(lostId) && violations.storedTwice?.includes(doubledId);
  });
}

async function campaign(rig: Rig) {
  const { farm } = rig;
  await rig.start();
  const startedAt = performance.now();
  const stopping = new AbortController();
  const submitting = Promise.all([1, 2].map(() => submit(rig, startedAt, stopping.signal)));
  const { recoveries, memory } = await injectFaults(rig, startedAt + durationMs).finally(() => stopping.abort());
  await submitting;
  await Promise.all(rig.controls);
  await rig.connect();
  await farm.routed(300_000);
  await until('the release', async () => (await farm.cli(['release', '--state', 'held'])).code === 0, 300_000);
  await until('the workers to finish', async () => (await farm.count(...WORKED)) === 0, 300_000);

  await until('the orders to end', async () => (await farm.count('render-notices')) === 0, 300_000);

  const { violations, ranTwice } = await audit(rig, confirmed);
  console.log('\n| Fault | Times | Routing again, median | Worst |\n|---|---|---|---|');
  for (const name of Object.keys(FAULTS)) {
    const times = recoveries.get(name);
    if (times)
      console.log(`| ${name} | ${times.length} | ${median(times).toFixed(1)} s | ${Math.max(...times).toFixed(1)} s |`);
  }
  const quarter = (index: number) =>
    whole(median(memory.slice((memory.length * index) / 4, Math.ceil((memory.length * (index + 1)) / 4))));
  console.log(
    `\nSeed ${values.seed}: ${whole(confirmed.reduce((sum, one) => sum + one, 0))} confirmed jobs, ${memory.length} faults.`,
  );
  console.log(
    `One router's memory by quarter: ${[0, 1, 2, 3].map(quarter).join(', ')} MB, and at most ${whole(Math.max(...memory))}.`,
  );
  console.log(`Finished more than once: ${ranTwice.quick} short jobs and ${ranTwice.long} long ones.`);
  for (const [kind, ids] of Object.entries(violations))
    console.log(`VIOLATION ${kind}: ${ids.length}, such as ${ids.slice(0, 5).join(', ')}`);
  if (Object.keys(violations).length > 0) throw new Error('The guarantees did not hold.');
  await plantFaults(rig);
  console.log(
    'No job is lost, doubled, altered or misrouted, and each record says what the workers did. The checker noticed a planted loss and a planted double.',
  );
}

process.env.NATS_SERVER_BIN = await findNatsServer(console.error);
try {
  await campaign(rig);
} catch (error) {
  const kept = mkdtempSync(join(tmpdir(), 'render-chaos-'));
  const processes = [...rig.farm.processes, ...rig.farm.servers.map((server) => server.process)];
  await Promise.all(processes.map((process) => process.stop()));
  for (const [index, { output }] of processes.entries()) writeFileSync(join(kept, `${index}.log`), output);
  cpSync(rig.farm.directory, kept, { recursive: true });
  console.error(error, `\nThe logs and the brokers' data are in ${kept}`);
  process.exitCode = 1;
}
await rig.close();
process.exit();
