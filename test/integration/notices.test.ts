import { expect, test } from 'vitest';
import { openFarm } from '../support/fixture.ts';
import { receiver } from '../support/http.ts';
import { until } from '../support/process.ts';
import { poolRoutes, shellWorker } from '../support/workers.ts';

const told = (posts: any[]) => posts.map(({ alarm, state }) => `${alarm} ${state}`);

test('an alarm is posted once when it fires and once when it clears, through failovers and a failing receiver', async () => {
  let isUp = false;
  const { posts, url } = await receiver(() => (isUp ? 200 : 500));
  const farm = await openFarm({ routes: poolRoutes('alarms: { no-workers: 0s }') });
  const start = () => farm.startRouter('--notify', `${url}/hooks/s3cret`);
  const [first, second] = [await start(), await start()];
  await farm.publish({});
  await first.printed(/Cannot post a notice.*500/);
  await farm.publishMany(100, () => ({}));
  await farm.holds(101, 'pool');

  await first.stop();
  isUp = true;
  await until('the notice to be on record as sent', async () => (await farm.state('notices')).unsent.length === 0);
  const third = await start();
  await second.stop();
  await third.printed(/This router leads/);
  await expect.poll(() => farm.alarms()).toEqual(['no-workers']);
  await shellWorker(farm, 'true');
  await expect.poll(() => told(posts)).toEqual(['no-workers firing', 'no-workers cleared']);
  expect(posts[0]).toMatchObject({
    farm: 'render',
    stream: 'pool',
    severity: 'critical',
    text: expect.stringContaining('render-router work pool'),
  });
  expect(first.output + second.output + third.output).not.toContain('s3cret');
});

test('an outage of the broker is posted, and so is its end', async () => {
  const { posts, url } = await receiver();
  const farm = await openFarm();
  for (const _ of [1, 2]) await farm.startRouter('--notify', url);
  await farm.server.process.stop();
  await expect.poll(() => told(posts).toSorted()).toEqual(['intake-failed firing', 'routing-stalled firing']);
  await farm.server.start();
  await expect
    .poll(() => told(posts).slice(2).toSorted())
    .toEqual(['intake-failed cleared', 'routing-stalled cleared']);
});

test("a user's text makes no mention or link in a chat, and a bad URL is not repeated", async () => {
  const { posts, url } = await receiver();
  const farm = await openFarm();
  await farm.startRouter('--notify', url);
  farm.writeRoutes(`${poolRoutes()}"<!channel> @all": 1`);
  const [{ text, message }] = await until('a notice', () => posts.length > 0 && posts);
  expect([/<!channel>/.test(message), /<|@all/.test(text)]).toEqual([true, false]);
  expect(await farm.cli(['serve', '--notify', 'hooks/s3cret'])).toMatchObject({
    code: 2,
    output: '--notify takes an http:// or https:// URL.\n',
  });
});
