// Charges each customer monthly. A technical failure is retried in 30 minutes. A decline is tried again on days
// 1, 3, 7 and 14, with a notice each time, and then the customer is suspended.
import { transaction } from '../transaction.js';

const RETRY_DAYS = [1, 3, 7, 14];

// The 31st is the last day of a shorter month. A charge that an outage held back is made afterwards.
const monthly = ({ day, timeZone }) => ({ every: 'month', on: day, time: '09:00', timeZone });

export async function openBilling({
  ripen,
  pool,
  provider,
  mail,
  cycle = monthly,
  retryIn = '30m',
  dayMs = 86_400_000,
}) {
  await pool.query(`
    create table if not exists customers (id text primary key, status text not null default 'active');
    create table if not exists payments (customer text not null, billed_at timestamptz not null)`);

  async function recordAnswer({ payload, dueAt, tags }, { approved }, { tx }) {
    const { customer, billedAt = dueAt.getTime(), declines = 0 } = payload;
    if (approved) return tx.query('insert into payments values ($1, $2)', [customer, new Date(billedAt)]);

    const step = `${customer}:${billedAt}:${declines}`;
    const retryDay = RETRY_DAYS[declines];
    if (retryDay) {
      // A new reminder has a new idempotency key. Under the old one, the provider would only repeat its decline.
      const next = { customer, billedAt, declines: declines + 1 };
      const at = billedAt + retryDay * dayMs;
      await ripen.schedule({ id: `charge:${step}`, kind: 'charge', payload: next, dueAt: at, tags }, { tx });
    } else {
      await tx.query(`update customers set status = 'suspended' where id = $1`, [customer]);
      await ripen.cancel({ tag: `customer:${customer}` }, { tx });
    }
    const text = retryDay ? `card declined, next try on day ${retryDay}` : 'card declined, account suspended';
    await ripen.schedule({ id: `notice:${step}`, kind: 'notice', payload: { customer, text }, delay: '0s' }, { tx });
  }

  await ripen.consume({
    group: 'billing',
    handlers: {
      charge: {
        // A technical failure throws. Its retry keeps the key, so a charge whose answer was lost is not made twice.
        run: ({ payload }, { idempotencyKey }) => provider.charge(payload.customer, idempotencyKey),
        retry: { delays: Array(48).fill(retryIn) },
        commit: recordAnswer,
      },
      notice: { run: ({ payload }, { idempotencyKey }) => mail(payload.customer, payload.text, idempotencyKey) },
    },
  });

  return {
    subscribe: (customer, billingDate) =>
      transaction(pool, async (tx) => {
        await tx.query('insert into customers (id) values ($1)', [customer]);
        const charge = { kind: 'charge', payload: { customer }, tags: [`customer:${customer}`] };
        await ripen.schedule({ id: `charge:${customer}`, ...charge, repeat: cycle(billingDate) }, { tx });
      }),
  };
}
