import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { play, pool, ripen, say, until } from '../stage.js';
import { openDigest } from './digest.js';

// A mail service that turns every seventh request away.
const sent = [];
let requests = 0;
const service = createServer(async (request, response) => {
  const { payload } = await json(request);
  if (++requests % 7 === 0) {
    say(`429 for subscriber ${payload.subscriber}`);
    return response.writeHead(429, { 'retry-after': '1' }).end();
  }
  sent.push(payload);
  response.end();
}).listen(0, '127.0.0.1');
await once(service, 'listening');

const url = `http://127.0.0.1:${service.address().port}/digests`;
const secret = `whsec_${randomBytes(24).toString('base64')}`;

await play(async () => {
  const digest = await openDigest({ ripen, pool, url, secret, repeat: { every: '2s', count: 1 }, rate: '20/s' });
  const report = () => say(`${sent.length} digests sent to ${new Set(sent.map((d) => d.subscriber)).size} subscribers`);

  for (let id = 1; id <= 30; id++) await digest.subscribe(id);
  await digest.start();
  say('30 subscribers, and a tick in 2 s in place of Monday');
  await until(() => sent.length >= 30);
  report();

  await digest.subscribe(31);
  await digest.tickAgain(sent[0].edition);
  say('one more subscribes, and the tick is repeated');
  await until(() => sent.some(({ subscriber }) => subscriber === 31));
  await ripen.close();
  report();
});
