import { expect, test } from 'vitest';
import { GivingWay } from '../../src/processors/giving-way.js';
import { numbered, untilDrained } from '../flow/support.js';
import { install, until } from '../support/installation.js';

test('the catalog rests for a running group that is behind, and for no other traffic', async () => {
  const t = await install({ partitions: 1 });
  const rt = await t.connections.runtime();
  /** How long it rests after 100 ms of work. */
  async function rest() {
    const startedAt = rt.clock.now();
    let restedMs = 0;
    const clock = { now: () => Math.floor(startedAt) + restedMs, sleep: async (ms) => (restedMs += ms) };
    await new GivingWay({ ...rt, clock, signal: new AbortController().signal }).after(100);
    return restedMs;
  }
  await t.serve();
  const consumer = await t.consumeAll();
  await t.ripen.schedule({ id: 'read', delay: '0s' });
  await t.settled(1);
  await untilDrained(t);
  await t.ripen.scheduleMany(numbered('distant', 2000).map((id) => ({ id, delay: '30d' })));
  expect(await rest()).toBe(0);

  await consumer.stop();
  await t.ripen.schedule({ id: 'unread', delay: '0s' });
  const restWith = (change) => t.sql(`update {ns}.groups set ${change}`).then(rest);
  await until(async () => expect(await restWith('seen_ms = {ns}.now_ms()')).toBe(900));
  expect(await restWith('paused = true')).toBe(0);
  expect(await restWith('paused = false, seen_ms = 0')).toBe(0);
});
