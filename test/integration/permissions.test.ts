import { connect } from 'nats';
import { expect, onTestFinished, test } from 'vitest';
import { loginOf, passwordOf, SECURED } from '../support/access.ts';
import { renameSync } from 'node:fs';
import { DEAD, SHIPPED_ROUTES, type TestFarm } from '../support/farm.ts';
import { openFarm, runningFarm } from '../support/fixture.ts';
import { until } from '../support/process.ts';
import { plainPull, UNTIL_GO } from '../support/workers.ts';

const ROUTES =
  SHIPPED_ROUTES.replace('timeout: 5m', 'lease: 1s\n    attempts: 2\n    retry_delay: 0s').replace(
    'timeout: 4h',
    'ttl: 200ms',
  ) + 'history: 5s\n';

async function securedFarm() {
  const farm = await openFarm({
    routes: ROUTES,
    config: SECURED,
    client: { user: 'test', pass: 'test' },
  });
  return { farm, router: await farm.startRouter(...loginOf('router')) };
}

test('each role can do all of its job', async () => {
  const { farm, router } = await securedFarm();
  await farm.startRouter(...loginOf('router'));
  const operator = async (...args: string[]) => (await farm.cli([...args, ...loginOf('operator')])).code;
  const submit = async (jobs: string, ...flags: string[]) =>
    (await farm.cli(['submit', ...flags, ...loginOf('submitter')], jobs)).code;
  const script = `case $RENDER_JOB_ID$RENDER_ATTEMPT in bad*) exit 65;; flaky1) exit 1;; long*) ${UNTIL_GO};; esac`;
  const work = () =>
    farm.spawn('work', 'render-thumbnails', ...loginOf('pool-render-thumbnails'), '--', 'sh', '-c', script);
  const attemptOf = async (id: string) => (await farm.cli(['why', id, '--json', ...loginOf('operator')])).json.attempt;

  const first = work();
  expect(await submit('{"id":"flaky"}\n{"frame":1}', '--tier', 'cpu', '--wait')).toBe(0);
  expect(await submit('{"id":"bad"}', '--tier', 'cpu', '--wait')).toBe(1);
  await submit(
    '{"id":"long","tier":"cpu"}\n{"id":"expires","tier":"gpu-xl"}\n{"tier":"gpu"}\n{"tier":"gpu","frame":2}',
  );
  await until('the first attempt', async () => (await attemptOf('long')) === 1);
  const second = work();
  await first.stop();
  await until('the second attempt', async () => (await attemptOf('long')) === 2);
  (await plainPull(farm, 'render-print')).term();
  await farm.publish('{}'.padEnd(1024 * 1024));
  await farm.holds(4, DEAD);
  farm.writeRoutes(
    ROUTES.replace('tier: gpu\n    to: render-print', 'tier: gpu\n    to: render-thumbnails')
      .replace('expect: render-print', 'expect: render-thumbnails')
      .replace('timeout: 1h', 'lease: 9s'),
  );
  await router.printed(/Changed render-print/);

  const commands = [
    'jobs --group-by tier',
    'logs long',
    'workers',
    'drain node',
    'undrain node',
    'rules log',
    'hold --state waiting',
    'release --state held',
    'priority high long',
    'cancel long',
    'pause render-print',
    'reroute render-print',
    'resume render-print',
    'diff',
    'dlq list',
    'dlq show bad',
    'dlq replay expires --set tier=cpu',
    'dlq purge --all --yes',
    'status',
  ];
  for (const command of commands)
    expect(await operator(...command.split(' ')), command).toBeLessThan(command === 'status' ? 2 : 1);
  await farm.drained('render-incoming', 'render-thumbnails', 'render-overflow');
  expect([await router.stop('SIGTERM'), await second.stop('SIGTERM')]).toEqual([0, 0]);
  expect(farm.server.process.output).not.toMatch(/Violation/);
});

test('an edit that the router lacks a permission for leaves it routing by the last rules', async () => {
  const { farm, router } = await securedFarm();
  farm.server.config = SECURED.replace('"$JS.API.CONSUMER.LIST.render-incoming"', '');
  await farm.restartBroker();
  farm.writeRoutes(ROUTES.replace('timeout: 1h', 'timeout: 2h'));
  await router.printed(/refuses this user the permission.*CONSUMER\.LIST/);
  await farm.publish({ tier: 'gpu' });
  await farm.routed(10_000);
  expect(await farm.count('render-print')).toBe(1);
});

/** Tries each subject as `role`, and returns those that the broker refused. */
async function refusedTo(farm: TestFarm, role: string, publish: string[], subscribe: string[]) {
  const nc = await connect({ servers: farm.url, user: `render-${role}`, pass: passwordOf(`render-${role}`) });
  onTestFinished(() => nc.close());
  const refused: string[] = [];
  void (async () => {
    for await (const { permissionContext } of nc.status())
      if (permissionContext) refused.push(permissionContext.subject.replace('render.api', '$JS.API'));
  })();
  for (const subject of publish) nc.publish(subject, '', { reply: `_INBOX.render.${role}` });
  for (const subject of subscribe) nc.subscribe(subject, { callback() {} });
  nc.publish('the.end');
  await until('the last refusal', () => refused.at(-1) === 'the.end');
  return refused.slice(0, -1);
}

test('a thumbnail worker cannot take, read or ack a print job', async () => {
  const { farm } = await securedFarm();
  await farm.publishMany(2, () => ({ tier: 'gpu' }));
  const held = await plainPull(farm, 'render-print');
  const publish = [
    (held as any).reply,
    '$JS.API.CONSUMER.MSG.NEXT.render-print.normal',
    '$JS.API.DIRECT.GET.render-print',
    '$JS.API.STREAM.MSG.GET.render-incoming',
    'render.notices.failed.render-print',
    '$KV.render-runs.render-print.1',
    '$JS.API.STREAM.MSG.GET.KV_render-runs',
    '$JS.API.DIRECT.GET.KV_render-runs',
    '$JS.API.DIRECT.GET.KV_render-runs.$KV.render-runs.render-print.1',
  ];
  const subscribe = [
    'render.jobs.render-print.normal',
    'render.incoming',
    '_INBOX.render.pool.render-print.>',
    '_INBOX.>',
  ];
  expect(await refusedTo(farm, 'pool-render-thumbnails', publish, subscribe)).toEqual([...publish, ...subscribe]);
  expect(await farm.jsm.consumers.info('render-print', 'normal')).toMatchObject({ num_pending: 1, num_ack_pending: 1 });
});

test('a submitter cannot write to a tier stream or change the rules', async () => {
  const { farm } = await securedFarm();
  const publish = [
    'render.jobs.render-print.high',
    '$KV.render-state.head',
    '$JS.API.STREAM.UPDATE.render-incoming',
    '$JS.API.STREAM.PURGE.KV_render-state',
    'render.notices.order',
  ];
  expect(await refusedTo(farm, 'submitter', publish, [])).toEqual(publish);
  expect(await farm.count('render-print')).toBe(0);
});

test('a refused permission is named', async () => {
  const { farm, router } = await securedFarm();
  const named = {
    code: 1,
    stderr: expect.stringMatching(/refuses this user the permission to (publish|subscribe) to "\S+"/),
  };
  expect(
    await farm.cli(['work', 'render-print', '--has', 'vram_gb=48', ...loginOf('pool-render-thumbnails'), '--', 'true']),
  ).toMatchObject(named);
  expect(await farm.cli(['pause', 'render-print', ...loginOf('submitter')])).toMatchObject(named);
  expect(await farm.cli(['submit', ...loginOf('operator')], '{"tier":"cpu"}')).toMatchObject(named);
  expect(await farm.cli(['serve', '--http', '127.0.0.1:0', ...loginOf('operator')])).toMatchObject(named);
  farm.writeRoutes(ROUTES.replaceAll('render-print', 'posters'));
  await router.printed(/permission to publish to \\"\$JS\.API\.STREAM\.INFO\.posters/);
  await expect.poll(() => router.metric('reload_failed')).toBe(1);
});

test.for(['submitter', 'operator', 'pool-render-thumbnails'])(
  'a reply subject lets a %s write nowhere that it may not',
  async (role) => {
    const { farm } = await securedFarm();
    const nc = await connect({
      servers: farm.url,
      user: `render-${role}`,
      pass: passwordOf(`render-${role}`),
      inboxPrefix: `_INBOX.render.${role.replace('-', '.')}`,
    });
    onTestFinished(() => nc.close());
    const [subject, request] = ['$JS.API.STREAM.MSG.GET.KV_render-state', '{"last_by_subj":"$KV.render-state.head"}'];
    for (const reply of ['render.jobs.render-print.high', '$KV.render-state.head'])
      nc.publish(subject, request, { reply });
    expect((await nc.request(subject, request)).json()).toHaveProperty('message');
    await farm.publish({ tier: 'cpu' });
    await farm.routed();
    expect([await farm.count('render-print'), (await farm.state('head')).revisions.length]).toEqual([0, 1]);
  },
);

test('a farm that takes the generated accounts keeps its streams', async () => {
  const { farm, router } = await runningFarm();
  await farm.submit([{ id: 'kept', tier: 'cpu' }]);
  await farm.routed();
  await router.stop('SIGTERM');
  await farm.server.process.stop('SIGTERM');
  renameSync(`${farm.server.directory}/jetstream/$G`, `${farm.server.directory}/jetstream/RENDER`);
  farm.server.config = SECURED;
  await farm.server.start();
  await farm.startRouter(...loginOf('router'));
  await farm
    .spawn('work', 'render-thumbnails', ...loginOf('pool-render-thumbnails'), '--', 'true')
    .printed(/Done with kept/);
  expect((await farm.cli(['why', 'kept', ...loginOf('operator')])).stdout).toMatch(/kept is done/);
});
