import { startHttp } from '../../src/http/server.js';
import { install } from '../support/installation.js';
import { launchChromium } from './chromium.js';

/** A small installation with its dashboard, and a browser. It adds to `cleanups` what must be run at the end, in order. */
export async function startSite(cleanups) {
  const finished = (cleanup) => cleanups.push(cleanup);
  const [browser, site] = await Promise.all([
    launchChromium('UTC'),
    install({ finished, partitions: 1, tiers: ['5s'] }),
  ]);
  const http = await startHttp(site.connections, { port: 0 });
  cleanups.unshift(() => browser.close(), http.stop);
  return { browser, site, url: http.url };
}
