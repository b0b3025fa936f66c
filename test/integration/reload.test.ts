import { appendFileSync, mkdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import type { RouterProcess, TestFarm } from '../support/farm.ts';
import { EXACTLY_ONCE, numbered, openFarm, runningFarm, tally } from '../support/fixture.ts';
import { until } from '../support/process.ts';

const sendingTo = (stream: string) => `tiers: [gpu]\nstreams: { ${stream}: }\nroutes: [{ name: all, to: ${stream} }]\n`;
const job = (id: string) => ({ id, tier: 'gpu' });

const inForce = (router: RouterProcess, revision: number) =>
  until(
    `revision ${revision}`,
    async () => (await router.metric('rules_revision')) === revision && router.metric('rules_file_in_force'),
  );

async function whereNext(farm: TestFarm, ...streams: string[]) {
  const id = String(Math.random());
  await farm.publish(job(id));
  await farm.routed();
  const holds = await Promise.all(streams.map(async (stream) => (await farm.ids(stream)).includes(id)));
  return streams.filter((_, index) => holds[index]).join();
}

test('a job is routed by the rules in force when it was accepted', async () => {
  const { farm, router } = await runningFarm({ routes: sendingTo('a') });
  await router.stop('SIGTERM');
  await farm.publish(job('early'));
  farm.writeRoutes(sendingTo('b'));
  await farm.startRouter();
  await farm.publish(job('late'));
  await farm.routed();
  expect([await farm.ids('a'), await farm.ids('b')]).toEqual([['early'], ['late']]);
});

test.each([false, true])(
  "a busy lead follows a standby's edit from its very first job (cluster: %s)",
  async (cluster) => {
    const { farm, router: lead } = await runningFarm({ routes: sendingTo('a'), cluster });
    const file = farm.writeRoutes(sendingTo('a'), farm.path('standby.yaml'));
    await farm.startRouter('--routes', file);
    farm.writeRoutes(sendingTo('b'), file);
    let sent = 0;
    const send = () => farm.publish(job(`job-${sent++}`));
    while ((await farm.state('head')).revisions.length < 2 && sent < 50_000) await send();
    for (let more = 0; more < 100; more++) await send();
    await farm.routed();
    const before = (await farm.state('head')).revisions[1].from - 1;
    expect([await farm.ids('a'), await farm.ids('b')]).toEqual([numbered(before), numbered(sent).slice(before)]);
    expect(lead.output).not.toContain('Cannot route');
  },
);

test('edits by rename, in place and by ConfigMap swap come into force', async () => {
  const farm = await openFarm();
  const mount = (version: string, stream: string) => {
    mkdirSync(farm.path(version));
    writeFileSync(farm.path(`${version}/routes.yaml`), sendingTo(stream));
    symlinkSync(version, farm.path('..next'));
    renameSync(farm.path('..next'), farm.path('..data'));
  };
  mount('..v1', 'a');
  rmSync(farm.routesFile);
  symlinkSync('..data/routes.yaml', farm.routesFile);
  const router = await farm.startRouter();
  const edits = {
    b: () => mount('..v2', 'b'),
    c: () => farm.writeRoutes(sendingTo('c')),
    d: () => writeFileSync(farm.routesFile, sendingTo('d')),
  };
  for (const [index, [stream, edit]] of Object.entries(edits).entries()) {
    edit();
    await inForce(router, index + 2);
    expect(await whereNext(farm, stream)).toBe(stream);
  }
});

test('a half-written file that happens to be valid never comes into force', async () => {
  const { farm, router } = await runningFarm({ routes: sendingTo('a') });
  writeFileSync(farm.routesFile, 'tiers: [gpu]\nstreams: { a: , b: }\nroutes:\n');
  for (let line = 0; line < 10; line++) {
    appendFileSync(farm.routesFile, `  - { name: r${line}, when: id = '${line}', to: a }\n`);
    // The slow writer is the fault under test.
    await sleep(100);
  }
  appendFileSync(farm.routesFile, '  - { name: all, to: b }\n');
  await inForce(router, 2);
  expect(await whereNext(farm, 'a', 'b')).toBe('b');
});

test('a bad edit leaves the last good rules, and says so until it is mended', async () => {
  const { farm, router } = await runningFarm({ routes: sendingTo('a') });
  farm.writeRoutes(sendingTo('b').replace('to: b', 'to: bb'));
  await router.printed(/last good rules stay in force.*routes\.yaml:3:\d+: error/);
  await expect.poll(() => router.metric('reload_failed')).toBe(1);
  expect(await whereNext(farm, 'a')).toBe('a');

  await farm.jsm.streams.add({ name: 'taken', subjects: ['other'] });
  farm.writeRoutes(sendingTo('taken'));
  await router.printed(/A stream taken exists/);
  expect(await whereNext(farm, 'a')).toBe('a');

  farm.writeRoutes(`${sendingTo('a')}stream_replicas: 3`);
  await router.printed(/replicas > 1 not supported/);
  farm.writeRoutes(`${sendingTo('a')}tests: [${'7, '.repeat(20_000)}]`);
  await expect.poll(async () => (await farm.status()).routers[0].problem).toContain('"tests" must be');

  farm.writeRoutes(sendingTo('a'));
  await expect.poll(() => router.metric('reload_failed')).toBe(0);
  expect(await router.metric('rules_revision')).toBe(1);
});

test('a stale replica reverts nothing, SIGHUP makes its file win, and a restart rolls back', async () => {
  const { farm, router: first } = await runningFarm({ routes: sendingTo('a') });
  const staleFile = farm.writeRoutes(sendingTo('a'), farm.path('stale.yaml'));
  farm.writeRoutes(sendingTo('b'));
  await inForce(first, 2);

  const stale = await farm.startRouter('--routes', staleFile);
  await stale.printed(/Another router holds newer rules/);
  expect(await stale.metric('rules_file_in_force')).toBe(0);
  expect(await whereNext(farm, 'a', 'b')).toBe('b');

  stale.signal('SIGHUP');
  await inForce(stale, 3);
  expect(await whereNext(farm, 'a', 'b')).toBe('a');

  await first.stop();
  const restarted = await farm.startRouter();
  expect(await whereNext(farm, 'a', 'b')).toBe('a');
  await stale.stop('SIGTERM');
  await inForce(restarted, 4);
  expect(await whereNext(farm, 'a', 'b')).toBe('b');
});

test('a dropped stream stays in the farm until it is empty', async () => {
  const { farm, router } = await runningFarm({ routes: sendingTo('a') });
  await whereNext(farm, 'a');
  farm.writeRoutes(sendingTo('b'));
  await inForce(router, 2);
  await farm.jsm.consumers.delete('a', 'normal');
  expect((await until('its consumer', () => farm.jsm.consumers.info('a', 'normal'))).num_pending).toBe(1);
  await farm.jsm.streams.purge('a');
  await expect.poll(async () => (await farm.state('head')).dropped).toEqual({});
});

test('two replicas, killed in turn under load while the rules flip, lose and double nothing', async () => {
  const farm = await openFarm({ routes: sendingTo('a') });
  const routers = await Promise.all([farm.startRouter(), farm.startRouter()]);
  const faults = new AbortController();
  let sent = 0;
  const load = (async () => {
    while ((!faults.signal.aborted || sent < 50_000) && sent < 1_000_000) {
      await farm.publishMany(500, (index) => job(`job-${sent + index}`));
      sent += 500;
      await sleep(80);
    }
  })();
  for (let round = 0; round < 8; round++) {
    const before = sent;
    await until('more load', () => sent > before + 3000);
    // Stopped first, the lead dies with forwards that it has not recorded.
    routers[round % 2].signal('SIGSTOP');
    farm.writeRoutes(sendingTo(round % 2 ? 'a' : 'b'));
    await inForce(routers[1 - (round % 2)], round + 2);
    await routers[round % 2].stop();
    routers[round % 2] = await farm.startRouter();
  }
  faults.abort();
  await load;
  await farm.routed();
  expect(tally(await farm.ids('a', 'b'), numbered(sent))).toEqual(EXACTLY_ONCE);
  expect(Math.min(await farm.count('a'), await farm.count('b'))).toBeGreaterThan(5000);
});
