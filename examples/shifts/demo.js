import { play, pool, ripen, say, until } from '../stage.js';
import { openInvoices } from './invoices.js';
import { openShifts } from './shifts.js';

const pushed = [];
function push(to, text) {
  say(`push to ${to}: ${text}`);
  pushed.push(text);
}

const inSeconds = (seconds) => new Date(Date.now() + seconds * 1000);

await play(async () => {
  const shifts = await openShifts({ ripen, pool, push, minuteMs: 800 });
  const invoices = await openInvoices({ ripen, push });
  say('a minute lasts 0.8 s');

  await shifts.saveShift(1, 'cook', inSeconds(12));
  await shifts.clockIn(1);
  await shifts.saveShift(2, 'waiter', inSeconds(12));
  await shifts.saveShift(2, 'waiter', inSeconds(13));
  say(`the cook clocks in early; the waiter's shift is moved, and the waiter never comes`);

  // A moment from now stands in for 09:00, yesterday for the billing date, and today for the deadline.
  const cafe = { customer: 'cafe', timeZone: 'Asia/Seoul' };
  const inSeoul = (date) => date.toLocaleString('sv', { timeZone: cafe.timeZone }).split(' ');
  const soon = inSeconds(12);
  const [today, time] = inSeoul(soon);
  const [yesterday] = inSeoul(new Date(soon - 86_400_000));
  await invoices.setBillingDate({ ...cafe, time }, Number(yesterday.slice(-2)));
  await invoices.setDeadline({ ...cafe, time }, 17, today);
  say(`the cafe's notices go out at ${time} in Seoul, in place of 09:00`);

  const awaited = ['waiter is late', 'your invoice is ready', 'invoice 17 is due today'];
  await until(() => awaited.every((text) => pushed.includes(text)));
});
