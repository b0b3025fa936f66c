import { expect, test } from 'vitest';
import { DEAD, TIER_STREAMS } from '../support/farm.ts';
import { EXACTLY_ONCE, numbered, runningFarm, tally } from '../support/fixture.ts';
import { poolFarm, shellWorker } from '../support/workers.ts';

async function withLetters(
  count: number,
  jobAt = (index: number): unknown => ({ id: `job-${index}`, tier: 'gpu_xl' }),
) {
  const { farm, router } = await runningFarm();
  await farm.publishMany(count, jobAt);
  await farm.holds(count, DEAD);
  return { farm, router, dlq: (...args: string[]) => farm.cli(['dlq', ...args, '--json']) };
}

const mixed = (index: number) => ({ id: `job-${index}`, vram_gb: index, tier: index < 6 ? 'gpu_xl' : 'cpu' });

test('list groups by reason, and filters', async () => {
  const { dlq } = await withLetters(10, mixed);
  expect((await dlq('list', '--limit', '1')).json).toMatchObject({
    total: 10,
    reasons: [
      { reason: 'unknown-tier', count: 6, letters: [{ id: 'job-5' }] },
      { reason: 'rejected', count: 4 },
    ],
  });
  const total = async (...filter: string[]) => (await dlq('list', ...filter)).json.total;
  expect([
    await total('--reason', 'rejected'),
    await total('--since', '1h'),
    await total('--since', '2200-01-01'),
    await total('job-1'),
  ]).toEqual([4, 10, 0, 1]);
  expect(await total('--where', "tier = 'gpu_xl' AND vram_gb > 3 OR route LIKE 'gpu-job%' AND vram_gb = 9")).toBe(3);
  expect([(await dlq('list', '--where', 'nope = 1')).code, (await dlq('list', '--reason', 'nope')).code]).toEqual([
    2, 2,
  ]);
});

test('show gives the whole job and its history', async () => {
  const { farm } = await poolFarm('attempts: 2, retry_delay: 0s');
  await shellWorker(farm, 'printf "\\033[2Jout of memory" >&2; exit 3');
  // It fits its stream, but not beside what a dead letter adds.
  const body = '{"id":"big"}'.padEnd(1024 * 1024 - 200);
  await farm.publish(body, { 'X-Show': 'orchard' });
  await farm.holds(1, DEAD);
  const { body: shown, ...letter } = (await farm.cli(['dlq', 'show', 'big', '--json'])).json;
  expect(letter).toMatchObject({
    reason: 'attempts-exhausted',
    attempts: 2,
    exitCode: 3,
    headers: { 'X-Show': 'orchard' },
  });
  expect(letter.history.join('\n')).toMatch(
    /accepted, route "all"\n.*attempt 1.*\n.*attempt 2.*\n.*dead-lettered from pool/,
  );
  expect(shown === body).toBe(true);
  expect((await farm.cli(['dlq', 'show', 'big'])).stdout).toContain('End of stderr\n  out of memory\n');
  await farm.cli(['dlq', 'purge', '--all', '--yes']);
  expect(await farm.count(DEAD, 'render-overflow')).toBe(0);
});

test('replay changes only what --set names, and keeps the id and the headers', async () => {
  const { farm, dlq } = await withLetters(0);
  const body = '\ufeff{ "tier": "gpu_xl", "seed": 9223372036854775807, "fps": 24.0 }';
  await farm.publish(body, { 'X-Show': 'orchard', Tier: 'cpu' });
  await farm.holds(1, DEAD);
  const [id] = await farm.ids(DEAD);
  const edits = ['--set', 'tier=gpu-xl', '--set', 'next=9223372036854775806'];
  expect((await dlq('replay', ...edits)).code).toBe(2);
  expect((await dlq('replay', '--dry-run', ...edits)).json.jobs).toEqual([{ id, to: 'render-gpu-xl' }]);
  expect(await farm.count(DEAD)).toBe(1);

  expect((await dlq('replay', '--all', ...edits)).json).toMatchObject({
    replayed: 1,
    destinations: { 'render-gpu-xl': 1 },
  });
  await farm.routed();
  const [job] = await farm.read('render-gpu-xl');
  expect(job.body.toString()).toBe(body.replace('gpu_xl', 'gpu-xl').replace(' }', ' ,"next":9223372036854775806}'));
  expect([job.id, job.headers.get('X-Show'), job.headers.get('Tier'), await farm.count(DEAD)]).toEqual([
    id,
    'orchard',
    'gpu-xl',
    0,
  ]);
});

test('a replay does not chase jobs that dead-letter again, and keeps to its rate', async () => {
  const { farm, dlq } = await withLetters(100);
  const { code, json } = await dlq('replay', '--all', '--rate', '100');
  expect([code, json.destinations]).toEqual([1, { 'unknown-tier': 100 }]);
  await farm.routed();
  const { state } = await farm.jsm.streams.info(DEAD);
  expect([state.messages, state.last_seq]).toEqual([100, 200]);
  expect(Date.parse(state.last_ts) - Date.parse(state.first_ts)).toBeGreaterThan(700);
});

test('replays that are killed, repeated and run at once lose and double nothing', async () => {
  const { farm, router } = await withLetters(40_000);
  const replay = (...filter: string[]) => farm.spawn('dlq', 'replay', ...filter, '--set', 'tier=gpu');
  const killed = replay('--where', "id LIKE '%1' OR id LIKE '%2'");
  // The router dies in the middle of a batch: with copies written, and their letters not yet removed.
  const copies = farm.nc.subscribe('render.incoming', {
    callback: () => copies.getReceived() === 1500 && router.signal('SIGKILL'),
  });
  await router.exited;
  await killed.stop();
  await farm.startRouter();
  expect(await Promise.all([replay('--all').exited, replay('--all').exited])).toEqual([0, 0]);
  await farm.routed();
  expect(tally(await farm.ids(...TIER_STREAMS, DEAD), numbered(40_000))).toEqual(EXACTLY_ONCE);
  expect(await farm.count(DEAD)).toBe(0);
});

test('purge needs a filter and consent, and deletes only what matches', async () => {
  const { farm, dlq } = await withLetters(10, mixed);
  expect([(await dlq('purge', '--yes')).code, (await dlq('purge', '--all')).code, await farm.count(DEAD)]).toEqual([
    2, 2, 10,
  ]);
  expect((await dlq('purge', '--where', 'vram_gb IN (0, 2, 6, 7)', '--yes')).json).toEqual({ purged: 4 });
  expect(await farm.ids(DEAD)).toEqual(['job-1', 'job-3', 'job-4', 'job-5', 'job-8', 'job-9']);
});

test.each([['list'], ['replay', '--set', 'tier=gpu'], ['purge', '--yes']])(
  '%s names an id that has no letter',
  async (...args) => {
    const { dlq } = await withLetters(2);
    const { code, stderr } = await dlq(...args, 'job-1', 'nope');
    expect([code, stderr]).toEqual([1, 'No dead letter matches "nope".\n']);
  },
);
