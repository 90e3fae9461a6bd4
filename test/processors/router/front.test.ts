import { randomBytes, randomUUID } from 'node:crypto';
import { expect, test } from 'vitest';
import { URGENT_WITHIN_MS } from '../../../src/core/flow/priority.js';
import { toCommand } from '../../../src/core/input/command.js';
import { count, now, numbered, recordsIn, sendPlain, untilCount, untilDrained, untilTime } from '../../flow/support.js';
import { install, until } from '../../support/installation.js';

/** Makes every insert into `parked` wait, until the function that it returns is called. */
async function holdParking(t) {
  const lock = `hashtext('${t.namespace} parking')`;
  await t.sql(`create function {ns}.wait() returns trigger language plpgsql
      as $$ begin perform pg_advisory_xact_lock_shared(${lock}); return null; end $$;
    create trigger wait before insert on {ns}.parked execute function {ns}.wait()`);
  const holder = await t.pool.connect();
  await holder.query(`select pg_advisory_lock(${lock})`);
  return () => holder.release(true);
}

/** A bundle as release 0.1 sends it, with no header for the front. */
async function sendUnmarked(t, inputs) {
  const { wire } = await t.connections.runtime();
  const commands = inputs.map((input) => toCommand('schedule', input, Date.now(), () => randomBytes(16)));
  const to = { topic: t.names.schedule, partition: 0 };
  await t.kafka.writer.send(to, [wire.encodeStoredCommands(commands)], { timeoutMs: 30_000 });
}

test.concurrent('reminders, cancels and series go on while distant ones cannot be stored', async (context) => {
  const t = await install({ finished: context.onTestFinished, partitions: 1 });
  const letGo = await holdParking(t);
  const delivered = ['moved-near', 'near', 'old-near', 'plain-near', 'series'];
  try {
    await Promise.all([t.serve(), t.consumeAll()]);
    await t.ripen.scheduleMany(numbered('far', 3000).map((id) => ({ id, delay: '30d' })));
    const heldAt = await now(t);
    await t.ripen.schedule({ id: 'bulk', delay: '0s', lane: 'bulk' });
    await sendPlain(t, 0, 'plain-far', 'x', { 'ripen-id': 'plain-far', 'ripen-delay': '30d' });
    await sendPlain(t, 0, 'plain-near', 'x', { 'ripen-id': 'plain-near', 'ripen-delay': '0s' });
    await sendUnmarked(t, [
      { id: 'old-far', delay: '30d' },
      { id: 'old-near', delay: '0s' },
    ]);
    // Made in one turn, so that they travel in one bundle, in this order.
    await Promise.all([
      ...['near', 'cancelled', 'moved-far'].map((id) => t.ripen.schedule({ id, delay: '2s' })),
      t.ripen.schedule({ id: 'tagged', delay: '2s', tags: ['gone'] }),
      t.ripen.schedule({ id: 'moved-near', delay: '30d' }),
      t.ripen.cancel('cancelled'),
      t.ripen.cancel('far000000'),
      ...['gone', ...numbered('user', 150)].map((tag) => t.ripen.cancel({ tag })),
      t.ripen.replace({ id: 'moved-far', delay: '30d' }),
      ...numbered('', 200).map(() => t.ripen.replace({ id: 'moved-near', delay: '2s' })),
      t.ripen.replace({ id: 'series', repeat: { every: '3s', count: 1 } }),
    ]);
    await until(async () => expect(await t.effects()).toEqual(delivered), 30_000);
    expect(await count(t, `watermark where through_ms <= ${heldAt}`)).toBe(1);
    expect(await count(t, `marks where id = 'moved-near'`)).toBe(1);
    expect(await count(t, 'tag_marks')).toBe(0);
  } finally {
    letGo();
  }
  await until(async () => expect(await t.effects()).toContain('bulk'));
  await untilDrained(t);
  await until(async () => expect([await count(t, 'tag_marks'), await count(t, 'unfiled_tag_marks')]).toEqual([151, 0]));
  expect(await t.effects()).toEqual(['bulk', ...delivered]);
  // The ledger would hide a reminder that both readers had sent on.
  expect(await recordsIn(t, t.names.ready('ordinary'))).toHaveLength(delivered.length);
  expect(await recordsIn(t, t.names.ready('bulk'))).toHaveLength(1);
  expect(await count(t, `parked where id like 'far%'`)).toBe(2999);
  expect(await t.sql(`select id from {ns}.parked where id not like 'far%' order by id`)).toEqual(
    ['moved-far', 'old-far', 'plain-far'].map((id) => ({ id })),
  );
});

test.concurrent('an urgent resend keeps the position of a first copy that the back has yet to read', async (context) => {
  const t = await install({ finished: context.onTestFinished, partitions: 1 });
  const { wire } = await t.connections.runtime();
  const letGo = await holdParking(t);
  try {
    await t.serve({ roles: ['router'] });
    await t.ripen.schedule({ id: 'far', delay: '30d' });
    const waiting = `select from pg_stat_activity where wait_event = 'advisory' and query like '%{ns}%parked%'`;
    await until(async () => expect(await t.sql(waiting)).not.toEqual([]));
    const urgentAt = (await now(t)) + 1500;
    const reminder = { id: 'resent', dueAt: new Date(urgentAt + URGENT_WITHIN_MS), commandId: randomUUID() };
    await t.ripen.schedule(reminder);
    await t.ripen.cancel('resent');
    await untilTime(t, urgentAt);
    await t.ripen.schedule(reminder);
    await untilCount(t, 'marks', 1);
    const [{ position: cancelledAt }] = await t.sql('select position from {ns}.marks');
    await until(async () => expect(await recordsIn(t, t.names.tier(10_000))).not.toEqual([]));
    const [record] = await recordsIn(t, t.names.tier(10_000));
    const [sent] = await wire.decodeReminders((await wire.decodeBundle(record.value)).entries.map(({ body }) => body));
    expect(sent.position.compare(cancelledAt)).toBe(-1);
  } finally {
    letGo();
  }
});
