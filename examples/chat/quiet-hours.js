// Notifications that keep to each recipient's quiet hours, 22:00 to 08:00 where they are, and come in order afterwards.
import { SnoozeError } from 'ripen';

const QUARTER_HOUR_MS = 15 * 60_000;

function isQuiet(ms, timeZone) {
  const hour = Number(new Date(ms).toLocaleString('en', { timeZone, hour: 'numeric', hourCycle: 'h23' }));
  return hour >= 22 || hour < 8;
}

/** Every zone is a whole number of quarter hours from UTC. Stepping by those is right when the clocks change, too. */
function morning(nowMs, timeZone) {
  let ms = Math.ceil(nowMs / QUARTER_HOUR_MS) * QUARTER_HOUR_MS;
  while (isQuiet(ms, timeZone)) ms += QUARTER_HOUR_MS;
  return new Date(ms);
}

export async function openNotices({ ripen, push, timeZoneOf, now = Date.now }) {
  await ripen.consume({
    group: 'notices',
    handlers: {
      notice: {
        async run({ payload: { user, text } }, { idempotencyKey }) {
          // Asked at each attempt, because the user may have travelled since it was scheduled.
          const timeZone = await timeZoneOf(user);
          if (isQuiet(now(), timeZone)) throw new SnoozeError({ until: morning(now(), timeZone) });
          await push(user, text, idempotencyKey);
        },
      },
    },
  });

  return {
    notify: (id, user, text, expiresAfter = '1d') =>
      ripen.schedule({ id, kind: 'notice', payload: { user, text }, delay: '0s', orderKey: user, expiresAfter }),
  };
}
