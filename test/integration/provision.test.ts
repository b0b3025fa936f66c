import { createServer } from 'node:net';
import { AckPolicy, DiscardPolicy, RetentionPolicy } from 'nats';
import { expect, onTestFinished, test } from 'vitest';
import { SHIPPED_ROUTES } from '../support/farm.ts';
import { openFarm } from '../support/fixture.ts';
import { cli, freePort } from '../support/process.ts';

test('replicas that start together set up one farm', async () => {
  const farm = await openFarm();
  const routers = await Promise.all([farm.startRouter(), farm.startRouter(), farm.startRouter()]);
  expect((await farm.jsm.streams.info('render-print')).config).toMatchObject({
    retention: 'workqueue',
    discard: 'new',
    max_age: 0,
  });
  const consumers = await farm.jsm.consumers.list('render-print').next();
  expect(consumers.map(({ config }) => String(config.filter_subject)).sort()).toEqual(
    ['high', 'low', 'normal'].map((p) => `render.jobs.render-print.${p}`),
  );
  expect((await farm.state('head')).revisions).toHaveLength(1);
  expect(routers.map(({ output }) => output).join('')).not.toMatch(/"error"/);
});

test('an existing stream keeps its jobs and its own settings, and loses those that drop jobs', async () => {
  const farm = await openFarm();
  const own = { description: 'ours', max_bytes: 1e9 };
  const subjects = ['render.jobs.render-print.*'];
  await farm.jsm.streams.add({
    name: 'render-print',
    subjects,
    retention: RetentionPolicy.Workqueue,
    discard: DiscardPolicy.Old,
    max_age: 9e13,
    ...own,
  });
  await farm.publish('waiting', undefined, 'render.jobs.render-print.low');
  await farm.startRouter();
  await farm.publishMany(50, () => ({ tier: 'gpu' }));
  await farm.holds(51, 'render-print');
  expect((await farm.jsm.streams.info('render-print')).config).toMatchObject({ ...own, discard: 'new', max_age: 0 });
});

test('each conflict with an existing stream is explained, and the stream is left alone', async () => {
  const farm = await openFarm();
  await farm.jsm.streams.add({ name: 'render-print', subjects: ['render.jobs.render-print.*'] });
  await farm.jsm.streams.add({ name: 'LEGACY', subjects: ['render.incoming'] });
  await farm.jsm.streams.add({
    name: 'render-gpu-xl',
    subjects: ['render.jobs.render-gpu-xl.*'],
    retention: RetentionPolicy.Workqueue,
  });
  await farm.jsm.consumers.add('render-gpu-xl', { durable_name: 'everything', ack_policy: AckPolicy.Explicit });
  const { code, stderr } = await farm.cli(['serve', '--http', '127.0.0.1:0']);
  expect(code).toBe(1);
  expect(stderr).toMatch(/render-print exists.*retention "limits" → "workqueue"/);
  expect(stderr).toMatch(/render\.incoming, which the stream LEGACY holds/);
  expect(stderr).toMatch(/Cannot set up render-gpu-xl: filtered consumer not unique/);
  expect((await farm.jsm.streams.info('render-print')).config.retention).toBe('limits');
});

test("under rules that are in force, one stream's conflict does not stop a restart", async () => {
  const farm = await openFarm();
  await (await farm.startRouter()).stop('SIGTERM');
  await farm.jsm.streams.delete('render-print');
  await farm.jsm.streams.add({ name: 'render-print', subjects: ['other'] });
  await farm.startRouter();
  await farm.publish({ tier: 'cpu' });
  await farm.holds(1, 'render-thumbnails');
  await expect.poll(async () => (await farm.status()).alarms).toMatchObject([{ alarm: 'drift' }]);
});

test('more replicas than the broker can give, or a bad file, stop the start', async () => {
  const farm = await openFarm({ routes: `${SHIPPED_ROUTES}stream_replicas: 3\n` });
  const serve = () => farm.cli(['serve', '--http', '127.0.0.1:0']);
  expect(await serve()).toMatchObject({ code: 1, stderr: expect.stringMatching(/replicas > 1 not supported/) });
  farm.writeRoutes(SHIPPED_ROUTES.replace('4h', '4').replace('to: render-print', 'to: print'));
  expect(await serve()).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/^\S+:\d+:\d+: error.*\n\S+:\d+:\d+: error/),
  });
});

test('an older broker is refused', async () => {
  // Only the greeting matters, and no old nats-server can be had everywhere.
  const greeter = createServer((socket) => {
    socket.on('error', () => {}).write('INFO {"version":"2.14.3","headers":true,"max_payload":1024}\r\n');
    socket.on('data', () => socket.write('PONG\r\n'));
  });
  const port = await freePort();
  greeter.listen(port, '127.0.0.1');
  onTestFinished(() => void greeter.close());
  const { code, stderr } = await cli(['serve', '--server', `127.0.0.1:${port}`, '--http', '127.0.0.1:0']);
  expect([code, stderr]).toEqual([1, expect.stringMatching(/nats-server 2\.14\.3\. Upgrade it to 2\.15 or later/)]);
});
