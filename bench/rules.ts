import { TIER_STREAMS } from '../test/support/farm.ts';
import { compareDrains, drain } from './drain.ts';
import { jobOf } from './jobs.ts';
import { medianSeconds, ROUNDS, succeeds } from './measure.ts';
import { fill, ours, withFarm } from './sides.ts';

const range = (count: number) => Array.from({ length: count }, (_, index) => index);

const fileOf = (streams: string[], routes: string[], tiers = range(100).map((tier) => `t${tier}`)) =>
  `tiers: [${tiers.join(', ')}]\nfields: { vram_gb: { type: number }, frame: { type: number } }\nstreams: { ${streams.join(', ')} }\nroutes:\n${routes.join('\n')}\n`;

/** Nine conditions a tier that no job meets, and then the route that takes it. */
const thousandRoutes = (field: string) =>
  fileOf(
    TIER_STREAMS,
    range(1000).map((index) => {
      const [tier, rank] = [Math.floor(index / 10), index % 10];
      const when = rank < 9 ? `when: ${field} > ${1e9 - rank}, ` : '';
      return `  - { name: r${index}, tier: t${tier}, ${when}to: ${TIER_STREAMS[tier % 3]} }`;
    }),
  );

const overTiers = (index: number) => jobOf(index).replace(/"tier":"[^"]+"/, `"tier":"t${index % 100}"`);

export async function rules() {
  const jobs = 100_000;
  const threeRoutes = ['cpu', 'gpu', 'gpu-xl'].map(
    (tier, index) => `  - { name: ${tier}, tier: ${tier}, to: ${TIER_STREAMS[index]} }`,
  );
  const three = (streams: string[]) => () =>
    drain(ours, { jobs, routes: fileOf(streams, threeRoutes, ['cpu', 'gpu', 'gpu-xl']) });
  await compareDrains('Larger farms (each ratio is three routes over that farm)', {
    'three routes': three(TIER_STREAMS),
    '1,000 routes, on a field with 40 values': () =>
      drain(ours, { jobs, routes: thousandRoutes('vram_gb'), job: overTiers }),
    '1,000 routes, on a field that differs in every job': () =>
      drain(ours, { jobs, routes: thousandRoutes('frame'), job: overTiers }),
    '100 streams monitored': three([...TIER_STREAMS, ...range(97).map((index) => `idle-${index}`)]),
  });
  await withFarm({ routes: thousandRoutes('vram_gb') }, async (farm) => {
    await fill(farm, 100_000, overTiers);
    const edited = farm.writeRoutes(thousandRoutes('frame'), farm.path('edited.yaml'));
    for (const command of ['check', 'diff']) {
      const seconds = await medianSeconds(ROUNDS, () => succeeds(farm.cli([command, '--routes', edited])));
      console.log(
        `  ${command} with 1,000 routes${command === 'diff' ? ' and 100,000 jobs' : ''}: ${seconds.toFixed(2)} s`,
      );
    }
  });
}
