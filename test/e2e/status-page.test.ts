import { chromium } from 'playwright-core';
import { expect, onTestFinished, test } from 'vitest';
import { runningFarm } from '../support/fixture.ts';
import { tool } from '../support/tools.ts';

const executablePath = tool('chromium');
const MARKUP = '<img src=x onerror=alert(1)>';

test.skipIf(!executablePath)(
  'the page follows the farm, shows markup as text, and fits both themes and a phone',
  async () => {
    const routes = `tiers: ["${MARKUP}"]\nstreams: { pool: { alarms: { depth: 1 } } }\nroutes: [{ name: "route${MARKUP}", to: pool }]\n`;
    const { farm, router } = await runningFarm({ routes });
    const announcing = setInterval(
      () =>
        farm.nc.publish(
          'render.workers.pool',
          JSON.stringify({ id: 'w', host: `host${MARKUP}`, jobs: [{ id: MARKUP }] }),
        ),
      200,
    );
    const browser = await chromium.launch({ executablePath, args: ['--disable-background-networking'] });
    onTestFinished(async () => {
      clearInterval(announcing);
      await browser.close();
    });
    const page = await browser.newPage();
    const [requests, errors]: string[][] = [[], []];
    page
      .on('request', (request) => requests.push(request.url()))
      .on('pageerror', ({ message }) => errors.push(message));
    await page.goto(await router.http());
    const text = () => page.innerText('body');
    await expect.poll(text).toContain('All clear');

    await farm.publishMany(3, () => ({ id: MARKUP, tier: MARKUP, secret: 'in the body' }));
    await farm.publish({ tier: '<b>' });
    farm.writeRoutes(`${routes}"key${MARKUP}": 1`);
    for (const shown of ['3 alarms', `route${MARKUP}`, `host${MARKUP}`, `key${MARKUP}`, 'unknown-tier', '3\nwaiting'])
      await expect.poll(text).toContain(shown);
    expect([await page.locator('img').count(), errors]).toEqual([0, []]);
    expect((await router.get('/api/status')).text).not.toContain('in the body');

    const background = async (colorScheme: 'light' | 'dark') => (
      await page.emulateMedia({ colorScheme }),
      page.evaluate('getComputedStyle(document.body).backgroundColor')
    );
    expect(await background('light')).not.toBe(await background('dark'));
    await page.setViewportSize({ width: 360, height: 700 });
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(360);
    const origin = await router.http();
    expect(requests.filter((url) => !url.startsWith(origin))).toEqual([]);

    await router.stop();
    await expect.poll(text).toContain('out of date');
  },
);
