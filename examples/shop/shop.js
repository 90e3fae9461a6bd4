// Cancels an order that is not paid in 15 minutes, and expires a token after 24 hours.
import { transaction } from '../transaction.js';

export async function openShop({ ripen, pool, payWithin = '15m', tokenLife = '24h' }) {
  await pool.query(`
    create table if not exists orders (id int primary key, status text not null default 'unpaid');
    create table if not exists tokens (id text primary key)`);

  await ripen.consume({
    group: 'shop',
    handlers: {
      // A payment at the last instant is too late to cancel this reminder. Both sides therefore change only an
      // unpaid order: the row lock lets one of them win, and the other finds nothing to do.
      'order-expiry': {
        transaction: ({ payload }, { tx }) =>
          tx.query(`update orders set status = 'cancelled' where id = $1 and status = 'unpaid'`, [payload.orderId]),
      },
      'token-expiry': {
        transaction: ({ payload }, { tx }) => tx.query('delete from tokens where id = $1', [payload.tokenId]),
      },
    },
  });

  return {
    /** The order and its reminder commit together, or neither does. */
    placeOrder: (orderId) =>
      transaction(pool, async (tx) => {
        await tx.query('insert into orders (id) values ($1)', [orderId]);
        const id = `order-expiry:${orderId}`;
        await ripen.schedule({ id, kind: 'order-expiry', payload: { orderId }, delay: payWithin }, { tx });
      }),

    /** False if the order can no longer be paid. */
    pay: (orderId) =>
      transaction(pool, async (tx) => {
        const paid = await tx.query(`update orders set status = 'paid' where id = $1 and status = 'unpaid'`, [orderId]);
        if (paid.rowCount === 0) return false;
        await ripen.cancel(`order-expiry:${orderId}`, { tx });
        return true;
      }),

    issueToken: (tokenId) =>
      transaction(pool, async (tx) => {
        await tx.query('insert into tokens values ($1)', [tokenId]);
        const id = `token-expiry:${tokenId}`;
        await ripen.schedule({ id, kind: 'token-expiry', payload: { tokenId }, delay: tokenLife }, { tx });
      }),
  };
}
