import { once } from 'node:events';
import { createServer } from 'node:http';
import { describe, expect, onTestFinished, test } from 'vitest';
import { loginOf, passwordOf, SECURED } from '../support/access.ts';
import { CHROMIUM, expectUsable, openPage } from '../support/browser.ts';
import { DEAD, type TestFarm } from '../support/farm.ts';
import { numbered, openFarm, runningFarm } from '../support/fixture.ts';
import { poolFarm, poolRoutes, shellWorker, UNTIL_GO } from '../support/workers.ts';

const MARKUP = '<img src=x onerror=alert(1)>';

function everyTenthOfASecond(task: () => void) {
  const timer = setInterval(task, 100);
  onTestFinished(() => clearInterval(timer));
}

function announce(farm: TestFarm, stream: string, hosts: string[]) {
  everyTenthOfASecond(() =>
    hosts.forEach(
      (host) => farm.nc.isClosed() || farm.nc.publish(`render.workers.${stream}`, JSON.stringify({ id: host, host })),
    ),
  );
}

describe.skipIf(!CHROMIUM)('the console', { timeout: 150_000 }, () => {
  test('shows each view at its own address, makes each change after a preview, and keeps markup as text', async () => {
    const { farm, router } = await poolFarm();
    await farm.publishMany(60, (index) => ({
      id: index === 0 ? MARKUP : `job-${index}`,
      shot: index < 10 ? "o'b" : 'sh020',
    }));
    for (const id of ['typo', 'junk']) await farm.publish({ id, tier: id === 'junk' ? MARKUP : 'cpuu' });
    const { page, shows, go, change, text, requests, errors } = await openPage(await router.http());
    await shows('60\nwaiting', '2 unknown-tier');
    await expectUsable(page);
    await change('Pause', '60 jobs would not start', 'pool is paused');
    await change('Resume', '60 jobs could start', 'pool is resumed');

    await go('jobs?group_by=shot');
    await shows("o'b", 'sh020');
    await expectUsable(page);
    await page.getByRole('link', { name: "o'b" }).click();
    await shows('job-9', MARKUP);
    await expectUsable(page);
    await change('High priority', '10 of 10 jobs would be given', '10 of 10 jobs given');
    await change('Hold', '10 of 10 jobs would be held', '10 of 10 jobs held');
    await page.reload();
    await page.getByLabel('Tick job-9').check();
    await change('Cancel', '1 of 1 job would be cancelled', '1 of 1 job cancelled');
    await change('Retry', '1 of 1 job would be sent again', '1 of 1 job sent again');
    await go('jobs?state=held');
    await shows('every job that matches');
    await change('Release', '9 of 9 jobs would be released', '9 of 9 jobs released');
    await page.getByLabel('State').selectOption('waiting');
    await page.getByRole('button', { name: 'Show' }).click();
    await page.getByRole('link', { name: 'Older' }).click();

    await shellWorker(
      farm,
      `echo "$RENDER_JOB_ID 40%"; ${UNTIL_GO}; echo last words`,
      '--host',
      'node-1',
      '--progress',
      String.raw`(\d+)%`,
    );
    await page.getByRole('link', { name: MARKUP }).click();
    await shows('running', /\s40%\s+Hold/, 'Attempt 1', `${MARKUP} 40%`);
    await expectUsable(page);
    await go('workers');
    await shows(/node-1[^]*busy/);
    await expectUsable(page);
    await change('Drain', 'would be drained: 1 worker, with 1 job running', 'node-1 is drained');
    farm.writeRoutes('', farm.path('go'));
    await page.goBack();
    await shows('last words', 'done');
    await go('workers');
    await change('Undrain', 'would be undrained', 'is undrained');

    await go('dead-letters');
    await shows('unknown-tier: 2 jobs', '<img src=x');
    await expectUsable(page);
    await go('dead-letters/junk');
    await shows('Body', MARKUP);
    await expectUsable(page);
    expect(await page.locator('img').count()).toBe(0);
    await change('Purge', 'Would delete 1 dead letter', 'Deleted 1 dead letter');
    await go('dead-letters');
    await page.getByLabel('A value to change').fill('tier=cpu');
    await change('Replay', '1 to pool', '1 job replayed');
    expect(await farm.count(DEAD)).toBe(0);

    farm.writeRoutes(poolRoutes('attempts: 7'));
    await go('rules');
    await shows(/Revision 2 in force[^]*attempts/);
    await expectUsable(page);
    await page.getByRole('link', { name: 'Revision 1' }).click();
    await shows('rules show 1', 'tiers: [cpu]');
    await go('');
    await change('Reroute', 'would stay in pool', 'stayed in pool');
    await go('jobs?where=shott%3D1');
    await expect.poll(() => text('[role=alert]')).toContain('"shot"');

    const origin = await router.http();
    expect([errors, requests.filter((url) => !url.startsWith(origin))]).toEqual([[], []]);
  });

  test('asks for a login, works by keyboard, and offers a viewer no change', async () => {
    const farm = await openFarm({ config: SECURED, client: { user: 'test', pass: 'test' } });
    const router = await farm.startRouter(...loginOf('router'));
    await farm.publish({ id: 'private', tier: 'cpu' });
    const { page, shows, go, text, requests } = await openPage(await router.http());
    const signIn = async (user: string, password = passwordOf(user)) => {
      await page.getByLabel('User', { exact: true }).fill(user);
      await page.getByLabel('Password').fill(password);
      await page.keyboard.press('Enter');
    };
    await shows('render-thumbnails');
    expect(await text()).not.toMatch(/private|Pause/);
    await go('jobs');
    await signIn('render-viewer', 'wrong');
    await shows('does not know that login');
    await expectUsable(page);
    await signIn('render-viewer');
    await shows('private');
    expect(await page.getByRole('button').allInnerTexts()).toEqual(['Sign out', 'Show']);

    await page.getByRole('button', { name: 'Sign out' }).click();
    await signIn('render-operator');
    await shows('Hold');
    for (const name of ['Hold', 'Confirm']) {
      await shows(name);
      for (let tabs = 0; tabs < 40 && (await page.evaluate('document.activeElement.textContent')) !== name; tabs++)
        await page.keyboard.press('Tab');
      await page.keyboard.press('Enter');
    }
    await shows('1 of 1 job held');
    await expectUsable(page);
    expect(requests.join()).not.toContain('s3cret');
  });

  test('with 30 streams, puts trouble first, gives advice that fits, and its counts add up', async () => {
    const streams = numbered(30, 'pool-');
    const route = `a-route-with-a-very-long-name-${'x'.repeat(30)}`;
    const settings = '{ requires: { vram_gb: 48 }, retry_delay: 1h, alarms: { depth: 1, no-workers: 1h } }';
    const { farm, router } = await runningFarm({
      routes: `tiers: [${streams.join()}]\nstreams: { ${streams.map((name) => `${name}: ${name === 'pool-0' ? '{}' : settings}`).join()} }\nroutes: [${streams.map((name, index) => `{ name: ${route}${index}, tier: ${name}, to: ${name} }`).join()}]`,
    });
    const { page, shows, text } = await openPage(await router.http());
    await shows(
      'All clear',
      `echo '{"tier":"pool-0"}' | render-router submit`,
      'render-router work pool-7 --has vram_gb=48 -- COMMAND',
    );

    await farm.cli(['pause', 'pool-29']);
    await farm.publishMany(2, () => ({ tier: 'pool-29' }));
    await shows('Run "render-router resume pool-29"');
    expect(await text('.stream')).toMatch(new RegExp(`^pool-29[^]*${route}29`));
    farm.spawn('work', 'pool-28', '--has', 'vram_gb=48', '--', 'false');
    await farm.publishMany(2, () => ({ tier: 'pool-28' }));
    await shows('wait for their retries');

    await page.getByRole('heading', { name: 'pool-5', exact: true }).selectText();
    announce(farm, 'pool-0', numbered(70, 'node-'));
    const began = performance.now();
    let sent = 0;
    everyTenthOfASecond(() => {
      for (; sent < (performance.now() - began) / 50 && !farm.nc.isClosed(); sent++)
        farm.nc.publish('render.incoming', '{"tier":"pool-0"}');
    });
    await shows('and 66 more', /\b1,(?:1[5-9]\d|2[0-4]\d) \/ min/);
    expect(performance.now() - began).toBeLessThan(50_000);
    expect(await page.evaluate('getSelection().toString()')).toBe('pool-5');
    await expectUsable(page);

    await page.setViewportSize({ width: 360, height: 700 });
    expect(
      await page.$$eval(
        '.figure b, .routes',
        (all) => all.filter((each) => each.scrollWidth > each.clientWidth).length,
      ),
    ).toBe(0);
    await page.mouse.wheel(0, 3000);
    await router.stop();
    const stoppedAt = Date.now();
    await shows('out of date');
    expect((await page.locator('#offline').boundingBox())!.y).toBe(0);
    const shownAt = Date.parse(/from (.*)\./.exec(await text('#offline'))![1]);
    expect(shownAt).toBeLessThanOrEqual(stoppedAt + 100);
  });

  test('on a cluster, is never green through a failover or a long outage', async () => {
    const farm = await openFarm({
      cluster: true,
      routes: `${poolRoutes('alarms: { no-workers: 3s }')}stream_replicas: 3\n`,
    });
    const [lead, standby] = [await farm.startRouter(), await farm.startRouter()];
    const { page, shows, text, go } = await openPage(await standby.http());
    const seen = new Set<string>();
    await page.exposeFunction('note', (verdict: string) => seen.add(verdict));
    await page.evaluate(`setInterval(() => note(document.querySelector('.verdict').textContent), 20)`);
    await farm.submit([{ id: 'frame' }]);
    await shows('no-workers');

    seen.clear();
    await lead.stop();
    await standby.printed(/This router leads/);
    await shows(/1\nrouter\n[^\n]*\(lead\)/);
    expect([...seen]).not.toContain('All clear');
    await farm.cli(['cancel', 'frame']);
    await shows('All clear');

    await Promise.all(farm.servers.map(({ process }) => process.stop()));
    await expect.poll(() => text('.verdict'), { timeout: 8000 }).not.toBe('All clear');
    seen.clear();
    await shows('intake-failed', /routing-stalled[^]*?\b1\ds\b/);
    expect([...seen]).not.toContain('All clear');
    await Promise.all(farm.servers.map((server) => server.start()));
    await shows('All clear');
    await go('jobs');
    await shows(/frame\s+cancelled/);
  });

  test("another site's page cannot read the API, change a job, or frame a button", async () => {
    const { farm, router } = await poolFarm();
    await farm.submit([{ id: 'a' }]);
    const target = await router.http();
    const site = createServer((_, response) =>
      response.setHeader('Content-Type', 'text/html').end(`<iframe src="${target}/#/jobs"></iframe>`),
    );
    await once(site.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void site.close());
    const { page } = await openPage(`http://127.0.0.1:${(site.address() as any).port}`);

    expect(
      await page.evaluate(
        (url) =>
          fetch(`${url}/api/jobs`).then(
            () => 'read',
            () => 'refused',
          ),
        target,
      ),
    ).toBe('refused');
    await page.evaluate(
      (url) =>
        fetch(`${url}/api/jobs/cancel`, { method: 'POST', mode: 'no-cors', body: '{"all":true}' }).catch(() => {}),
      target,
    );
    const frame = page.frameLocator('iframe');
    await frame.getByRole('heading', { name: 'pool' }).waitFor();
    expect([await frame.getByRole('button').count(), await farm.stateOf('a')]).toEqual([0, 'waiting']);
  });
});
