import axe from 'axe-core';
import { chromium, type Page } from 'playwright-core';
import { expect, onTestFinished } from 'vitest';
import { tool } from './tools.ts';

export const CHROMIUM = tool('chromium');

export async function openPage(url: string) {
  const browser = await chromium.launch({ executablePath: CHROMIUM, args: ['--disable-background-networking'] });
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  const [requests, errors]: string[][] = [[], []];
  page.on('request', (request) => requests.push(request.url())).on('pageerror', ({ message }) => errors.push(message));
  await page.goto(url);
  const text = (selector = 'body') => page.innerText(selector);
  const shows = async (...wanted: (string | RegExp)[]) => {
    for (const each of wanted) await expect.poll(() => text(), { timeout: 30_000 }).toMatch(each);
  };
  const go = (address: string) => page.evaluate((hash) => void (location.hash = hash), `#/${address}`);
  /** Presses a button, reads what it would touch, and confirms. */
  const change = async (button: string, preview: string, result: string) => {
    await page.getByRole('button', { name: button, exact: true }).first().click();
    await expect.poll(() => text('dialog')).toContain(preview);
    await page.getByRole('button', { name: 'Confirm' }).click();
    await expect.poll(() => text('dialog')).toContain(result);
    await page.keyboard.press('Escape');
    await page.waitForSelector('dialog', { state: 'detached' });
  };
  return { page, requests, errors, text, shows, go, change };
}

/** Accessible in both themes, and no wider than a phone. */
export async function expectUsable(page: Page) {
  await page.evaluate(axe.source);
  for (const [colorScheme, width] of [
    ['dark', 360],
    ['light', 1280],
  ] as const) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 720 });
    const { violations } = await page.evaluate<axe.AxeResults>('axe.run()');
    expect(
      violations.map(({ id, nodes }) => `${id}: ${nodes[0].html}`),
      page.url(),
    ).toEqual([]);
    expect(await page.evaluate('document.documentElement.scrollWidth'), page.url()).toBe(width);
  }
}
