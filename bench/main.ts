import { cpus } from 'node:os';
import { findNatsServer } from '../src/embedded/find-server.ts';
import { compareDrains, drain } from './drain.ts';
import { ROUNDS } from './measure.ts';
import { baseline, ours } from './sides.ts';

const BENCHMARKS: Record<string, () => Promise<void>> = {
  drain() {
    const load = { jobs: 300_000 };
    return compareDrains('Draining 300,000 jobs of 500 bytes', {
      'render-router': () => drain(ours, load),
      'Go baseline, pool': () => drain(baseline('pool'), load),
      'Go baseline, async': () => drain(baseline('async'), load),
    });
  },
};

const asked = process.argv.slice(2);
const names = asked[0] === 'all' ? Object.keys(BENCHMARKS) : asked.length > 0 ? asked : ['drain'];
if (names.some((name) => !BENCHMARKS[name])) throw new Error(`Choose from: all, ${Object.keys(BENCHMARKS).join(', ')}`);
process.env.NATS_SERVER_BIN = await findNatsServer(console.error);
console.log(`Node ${process.version} on ${cpus().length} × ${cpus()[0].model}; medians of ${ROUNDS} rounds.`);
for (const name of names) await BENCHMARKS[name]();
