import { setTimeout as sleep } from 'node:timers/promises';
import { play, pool, ripen, rows, say, until } from '../stage.js';
import { openShop } from './shop.js';

await play(async () => {
  const shop = await openShop({ ripen, pool, payWithin: '5s', tokenLife: '6s' });
  const pay = async (orderId) => say(`payment for order ${orderId} ${(await shop.pay(orderId)) ? 'taken' : 'refused'}`);

  await shop.issueToken('t1');
  for (const orderId of [1, 2, 3]) await shop.placeOrder(orderId);
  say('orders 1, 2 and 3 placed, with 5 s to pay in place of 15 minutes');

  await pay(1);
  await sleep(5000);
  say('the payment for order 3 races its expiry');
  await pay(3);

  await until(async () => (await rows(`select from orders where status = 'unpaid'`)).length === 0);
  await pay(2);
  for (const { id, status } of await rows('select * from orders order by id')) say(`order ${id} is ${status}`);

  await until(async () => (await rows('select from tokens')).length === 0);
  say('the token has expired');
});
