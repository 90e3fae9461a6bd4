import { play, pool, ripen, rows, say, until } from '../stage.js';
import { openBilling } from './billing.js';
import { mockProvider } from './mock-provider.js';

// What the provider does with each new charge. After these, it declines.
const cards = { steady: ['approve'], unlucky: ['lose-answer'], short: ['decline', 'decline', 'approve'], broke: [] };
const provider = mockProvider((customer) => {
  const decision = cards[customer].shift() ?? 'decline';
  say(`provider, for ${customer}: ${decision}`);
  return decision;
});

let suspensions = 0;
function mail(customer, text) {
  say(`mail to ${customer}: ${text}`);
  if (text.includes('suspended')) suspensions++;
}

await play(async () => {
  say('one billing cycle, in which a day lasts 0.4 s and 30 minutes last 1 s');
  const compressed = { cycle: () => ({ every: '1s', count: 1 }), retryIn: '1s', dayMs: 400 };
  const billing = await openBilling({ ripen, pool, provider, mail, ...compressed });
  for (const customer of Object.keys(cards)) await billing.subscribe(customer, { day: 31, timeZone: 'Asia/Seoul' });

  await until(async () => suspensions > 0 && (await rows('select from payments')).length >= 3);
  for (const { id, status } of await rows('select * from customers order by id')) {
    say(`${id} is ${status}; charges: ${provider.charged.filter((customer) => customer === id).length}`);
  }
});
