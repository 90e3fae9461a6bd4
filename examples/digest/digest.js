// One weekly tick fans out to every subscriber, through a webhook that limits its rate.
import { webhook } from 'ripen';

const MONDAYS = { every: 'week', on: 'monday', time: '09:00', timeZone: 'Europe/Paris' };

export async function openDigest({ ripen, pool, url, secret, repeat = MONDAYS, rate = '100/s' }) {
  await pool.query('create table if not exists subscribers (id int primary key)');

  async function fanOut({ dueAt }, { tx }) {
    const edition = dueAt.toISOString();
    const { rows } = await tx.query('select id from subscribers');
    // The id names the edition and the subscriber, so a repeated tick schedules only duplicates.
    // On the bulk lane, the burst holds up no other reminder.
    const digests = rows.map(({ id }) => ({
      id: `digest:${edition}:${id}`,
      kind: 'digest',
      payload: { edition, subscriber: id },
      dueAt,
      lane: 'bulk',
    }));
    await ripen.scheduleMany(digests, { tx });
  }

  await ripen.consume({
    group: 'digest',
    handlers: {
      'digest-tick': { transaction: fanOut, timeout: '5m' },
      // Signed, and tried again after a 429 when its Retry-After says.
      digest: webhook({ url, secret, rate }),
    },
  });

  return {
    /** Every instance may do this at start-up: declaring the same series again changes nothing. */
    start: () => ripen.schedule({ id: 'digest-tick', kind: 'digest-tick', repeat }),
    subscribe: (id) => pool.query('insert into subscribers values ($1)', [id]),
    /** Ticks again for an edition. Only those who have subscribed since then receive it. */
    tickAgain: (edition) =>
      ripen.schedule({ id: `digest-tick:${crypto.randomUUID()}`, kind: 'digest-tick', dueAt: edition }),
  };
}
