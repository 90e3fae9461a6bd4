/** Other Kafka clients that use the id of one of Ripen's groups. */
import { expect, test } from 'vitest';
import { install, until } from '../support/installation.js';
import { stockKafka } from '../support/stock-client.js';
import { SMALL } from './support.js';

/** Group `g` has handled `first` and is stopped, and `second` waits for it on `ready`. */
async function withOneWaiting(finished) {
  const t = await install({ finished, ...SMALL });
  const [topic, groupId] = [t.names.ready('ordinary'), t.names.consumerGroup('g', 'ordinary')];
  await t.serve({ cleanEvery: '200ms' });
  const group = await t.consumeAll();
  await t.ripen.schedule({ id: 'first', delay: '0s' });
  await t.settled(1);
  await group.stop();
  await until(async () =>
    expect(await t.sql('select from {ns}.offsets where reader = $1 and next_offset = 1', [groupId])).toHaveLength(1),
  );
  await t.ripen.schedule({ id: 'second', delay: '0s' });
  await until(async () =>
    expect(await t.kafka.admin.offsets([{ topic, partition: 0 }], 'end')).toMatchObject([{ offset: 2 }]),
  );
  return { t, topic, groupId };
}

test.concurrent('a stray consumer is removed, and what it committed skips nothing', async ({ onTestFinished }) => {
  const { t, topic, groupId } = await withOneWaiting(onTestFinished);
  const stray = stockKafka().consumer({ groupId, maxWaitTimeInMs: 200 });
  onTestFinished(() => stray.disconnect());
  await stray.subscribe({ topic });
  await stray.run({ eachMessage: async () => {} });
  await until(async () => expect(await t.kafka.admin.commits(groupId)).toMatchObject([{ offset: 2 }]));
  expect(await t.cli(['lag', '--max', '1ms']).exited).not.toBe(0);

  await t.consumeAll();
  await t.settled(2);
  expect(await t.effects()).toEqual(['first', 'second']);
  expect(t.logs.map(({ message }) => message)).toContainEqual(
    expect.stringContaining(`Removed the members of group "${groupId}"`),
  );
});

test.concurrent("Kafka's tools can still move a group back", async ({ onTestFinished }) => {
  const { t, topic, groupId } = await withOneWaiting(onTestFinished);
  await t.sql('delete from {ns}.ledger');
  const admin = stockKafka().admin();
  onTestFinished(() => admin.disconnect());
  await admin.setOffsets({ groupId, topic, partitions: [{ partition: 0, offset: '0' }] });
  await t.consumeAll();
  await t.settled(2);
  expect(await t.effects()).toEqual(['first', 'first', 'second']);
});
