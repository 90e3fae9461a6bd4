/** Of two different reminders with one id and one due time, the one that was scheduled first is delivered. */
import { expect, test } from 'vitest';
import { install, until } from '../support/installation.js';
import { count, numbered, untilApplied, untilCount, untilDrained } from './support.js';

const IDS = numbered('id', 40);

async function consuming(finished) {
  const t = await install({ finished, partitions: 1, tiers: ['5s'] });
  const payloads = [];
  await t.ripen.consume({
    group: 'g',
    handlers: { '*': { transaction: ({ payload }) => void payloads.push(payload) } },
  });
  return { t, payloads };
}

test.concurrent('when they are released together, with no catalog', async ({ onTestFinished }) => {
  const { t, payloads } = await consuming(onTestFinished);
  await t.serve({ roles: ['router', 'relay', 'tier', 'release'] });
  const dueAt = Date.now() + 3000;
  await t.ripen.scheduleMany(['first', 'second'].flatMap((payload) => IDS.map((id) => ({ id, dueAt, payload }))));
  await untilCount(t, 'dead_letters', IDS.length);
  await untilDrained(t, [5000]);
  expect(payloads).toEqual(IDS.map(() => 'first'));
});

test.concurrent('when the second is released sooner, unless the first is cancelled', async ({ onTestFinished }) => {
  const { t, payloads } = await consuming(onTestFinished);
  const [catalog] = await Promise.all([
    t.serve({ roles: ['catalog'] }),
    t.serve({ roles: ['router', 'relay', 'tier'] }),
  ]);
  const dueAt = Date.now();
  // The ordinary lane overtakes the bulk lane.
  await t.ripen.scheduleMany(IDS.map((id) => ({ id, dueAt, payload: 'first', lane: 'bulk', tags: [id] })));
  await t.ripen.scheduleMany(IDS.map((id) => ({ id, dueAt, payload: 'second' })));
  await untilCount(t, 'dead_letters', IDS.length);
  await catalog.stop();
  await t.ripen.cancel({ tag: IDS[0] });
  await untilApplied(t);
  await t.serve({ roles: ['release'] });
  await until(() => expect(payloads).toHaveLength(IDS.length));
  expect(payloads.sort()).toEqual([...IDS.slice(1).map(() => 'first'), 'second']);
  await until(async () => expect(await count(t, `dead_letters where stage <> 'catalog'`)).toBe(IDS.length - 1));
});
