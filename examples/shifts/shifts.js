// A heads-up 10 minutes before a shift, and an alert 5 minutes into it if nobody has clocked in.
import { transaction } from '../transaction.js';

export async function openShifts({ ripen, pool, push, minuteMs = 60_000 }) {
  await pool.query(`create table if not exists shifts (
    id int primary key, worker text not null, starts_at timestamptz not null, clocked_in boolean not null default false)`);

  async function stillAbsent({ payload }) {
    const { rowCount } = await pool.query('select from shifts where id = $1 and not clocked_in', [payload.shiftId]);
    return rowCount > 0;
  }

  await ripen.consume({
    group: 'shifts',
    handlers: {
      'shift-soon': {
        run: ({ payload }, { idempotencyKey }) =>
          push(payload.worker, 'your shift starts in 10 minutes', idempotencyKey),
      },
      'shift-late': {
        guard: stillAbsent,
        run: ({ payload }, { idempotencyKey }) => push('manager', `${payload.worker} is late`, idempotencyKey),
      },
    },
  });

  return {
    /** Creates or moves a shift. `replace` moves both reminders with it, and saving it unchanged notifies nobody twice. */
    saveShift: (shiftId, worker, startsAt) =>
      transaction(pool, async (tx) => {
        await tx.query(
          'insert into shifts values ($1, $2, $3) on conflict (id) do update set worker = $2, starts_at = $3',
          [shiftId, worker, startsAt],
        );
        const reminder = (kind, minutes) => ({
          id: `${kind}:${shiftId}`,
          kind,
          payload: { shiftId, worker },
          dueAt: startsAt.getTime() + minutes * minuteMs,
        });
        // Once the shift has started, a heads-up that an outage held back is of no use.
        await ripen.replace({ ...reminder('shift-soon', -10), expiresAfter: `${10 * minuteMs}ms` }, { tx });
        await ripen.replace(reminder('shift-late', 5), { tx });
      }),

    clockIn: (shiftId) => pool.query('update shifts set clocked_in = true where id = $1', [shiftId]),
  };
}
