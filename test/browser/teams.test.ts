import { expect, test } from 'vitest';
import { succeed } from '../cli/support.js';
import { install, until } from '../support/installation.js';
import { launchChromium } from './chromium.js';
import { openPage } from './page.js';

test("several namespaces are listed worst first, and each one's page tells who changed what", async (t) => {
  const small = { partitions: 1, tiers: ['5s'] };
  const [browser, billing, orders] = await Promise.all([launchChromium('UTC'), install(small), install(small)]);
  t.onTestFinished(() => browser.close());
  const password = 'the-token-of-the-operator';
  const namespaces = ['--namespaces', `${billing.namespace},${orders.namespace}`];
  const serve = billing.cli(['serve', ...namespaces, '--port', '0'], { RIPEN_HTTP_TOKEN: password });
  const url = await until(() => /"url":"(.*?)"/.exec(serve.stderr)[1]);
  await orders.ripen.schedule({ id: 'a', kind: 'digets', delay: '0s' });

  const context = await browser.newContext({ httpCredentials: { username: 'a', password } });
  const { page, shows, titled, button, agree } = await openPage(context, t, url);
  await shows(
    '#namespaces tbody',
    new RegExp(`^${orders.namespace}\\s+warning.*digets.*\\s+${billing.namespace}\\s+ok`),
  );
  await titled(/^1 namespace in trouble/);
  const lag = billing.cli(['lag', ...namespaces, '--max', '30s']);
  expect(await lag.exited).toBe(3);
  expect(lag.stdout).toMatch(
    new RegExp(`^${orders.namespace} at [\\s\\S]*WARNING[\\s\\S]*${billing.namespace} at [\\s\\S]*OK`),
  );

  await page.getByRole('link', { name: orders.namespace }).click();
  await button('Dismiss digets').click();
  await agree();
  await succeed(orders.cli(['cancel', 'user:9']));
  await shows('#audit tbody', /^cancel id user:9.*command line[\s\S]*dismiss kind digets, what owed.*HTTP/);
  await page.getByLabel('Changes to').fill('user:9');
  await page.keyboard.press('Enter');
  await shows('#audit tbody', /^cancel id user:9[^\n]*$/);

  await page.getByRole('link', { name: 'All namespaces' }).click();
  await titled(/^On time/);
});
