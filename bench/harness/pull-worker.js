// A worker that knows Ripen only by its HTTP API.
import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { API_HEADERS } from './api.js';

const LOOPS = 4;
const BATCH = 100;
const START_TRIES = 300;

/** Resolves once the group is declared. `handle` is given each payload. */
export async function pullFrom({ port, group, handle, onError }) {
  async function call(method, path, body) {
    const options = { host: '127.0.0.1', port, method, path: `/v1/groups/${group}${path}` };
    const response = await new Promise((resolve, reject) => {
      request({ ...options, headers: API_HEADERS }, resolve)
        .on('error', reject)
        .end(JSON.stringify(body));
    });
    const answer = await text(response);
    if (response.statusCode !== 200) throw new Error(answer);
    return JSON.parse(answer);
  }

  async function loop() {
    for (;;) {
      const { items } = await call('POST', '/receive', { max: BATCH, wait: '20s' });
      for (const { payload } of items) handle(payload);
      const settled = await call('POST', '/settle', {
        items: items.map(({ receipt }) => ({ receipt, outcome: 'done' })),
      });
      if (!settled.items.every(({ held }) => held)) throw new Error('a lease was lost');
    }
  }

  // `serve` is starting too.
  const declare = (tries) =>
    call('PUT', '', { kinds: ['digest'] }).catch((error) =>
      tries > 1 ? sleep(200).then(() => declare(tries - 1)) : Promise.reject(error),
    );
  await declare(START_TRIES);
  for (let count = 0; count < LOOPS; count++) loop().catch(onError);
}
