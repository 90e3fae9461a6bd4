import pg from 'pg';
import { connect, setup } from 'ripen';
import { afterwards, play, rows, say, until } from '../stage.js';
import { openBilling } from './billing.js';
import { openOrders } from './orders.js';

/** Opens a service on a new database of its own. */
async function open(serviceName, openService, durations) {
  const database = `${process.env.RIPEN_NAMESPACE}_${serviceName}`;
  await rows(`create database ${database}`);
  afterwards(() => rows(`drop database ${database} with (force)`));
  const connectionString = Object.assign(new URL(process.env.DATABASE_URL), { pathname: database }).href;
  const pool = new pg.Pool({ connectionString, options: '-c search_path=public' }).on('error', () => {});
  afterwards(() => pool.end());
  await setup({ serviceDatabase: pool, serviceName });
  const service = await openService({ connect, pool, ...durations });
  afterwards(() => service.ripen.close());
  return service;
}

await play(async () => {
  const orders = await open('orders', openOrders, { withdrawWithin: '3s' });
  const billing = await open('billing', openBilling, { payWithin: '3s' });

  await orders.place(1, 1000);
  await orders.place(2, 2000);
  await orders.place(3, 3000);
  say('orders 1, 2 and 3 placed, with 3 s to withdraw in place of 30 minutes');
  const isWithdrawn = await orders.withdraw(3);
  say(`the withdrawal of order 3 is ${isWithdrawn ? 'accepted' : 'too late'}`);

  await until(async () => (await billing.list()).length === (isWithdrawn ? 2 : 3));
  say('billing has invoiced the confirmed orders, with 3 s to pay in place of 14 days');
  await billing.pay(1);
  await until(async () => (await billing.list())[1].cents > 2000);

  for (const { id, status } of await orders.list()) say(`order ${id} is ${status}`);
  for (const { order_id, cents, paid } of await billing.list()) {
    say(`invoice ${order_id} is ${paid ? 'paid' : 'unpaid'}: ${cents} cents`);
  }
});
