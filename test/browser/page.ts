import { expect, vi } from 'vitest';

const PATIENCE_MS = 60_000;

/** Fails the test on a script error, a breach of the content policy, an alert, or a request to anywhere else. */
export async function openPage(context, { onTestFinished }, address, prepare = async (_page) => {}) {
  const page = await context.newPage();
  const faults = [];
  const writes = [];
  page.setDefaultTimeout(PATIENCE_MS);
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('console', (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));
  page.on('dialog', (dialog) => faults.push(dialog.message()));
  page.on('request', (request) => {
    if (new URL(request.url()).host !== new URL(address).host) faults.push(request.url());
    if (request.method() !== 'GET') writes.push(request);
  });
  onTestFinished(async () => {
    await page.close();
    expect(faults).toEqual([]);
  });
  await prepare(page);
  await page.goto(address);

  const text = async (selector) => (await page.locator(selector).allInnerTexts()).join('\n');
  const button = (name) => page.locator(`button[aria-label="${name}"], button:text-is("${name}")`).first();
  // Each look costs the browser a layout, and several pages share two cores.
  const eventually = (check) => vi.waitFor(check, { timeout: PATIENCE_MS, interval: 300 });
  return {
    page,
    writes,
    text,
    button,
    /** `wanted` is a part of the text, or a pattern. */
    shows: (selector, wanted) => eventually(async () => expect(await text(selector)).toMatch(wanted)),
    titled: (wanted) => eventually(async () => expect(await page.title()).toMatch(wanted)),
    agree: () => page.locator('dialog .primary').click(),
    async search(id) {
      await page.locator('dialog').waitFor({ state: 'detached' });
      await page.getByLabel('Id or tag').fill(id);
      await page.keyboard.press('Enter');
    },
  };
}
