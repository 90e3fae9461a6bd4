import { expect, test } from 'vitest';
import { runDoctor } from '../../src/app/doctor.js';
import { setup } from '../../src/index.js';
import { readLag } from '../../src/ops/lag/lag.js';
import { planReplay, startReplay } from '../../src/ops/replay.js';
import { topicSpecs } from '../../src/ops/topics/topics.js';
import { Watermark } from '../../src/processors/router/watermark.js';
import { lineageOf } from '../../src/runtime/lineage.js';
import { Wakeup } from '../../src/runtime/wakeup.js';
import { install, until } from '../support/installation.js';
import { count, numbered, sendPlain, untilApplied, untilCount, untilDrained } from './support.js';

const SMALL = { partitions: 1, tiers: ['5s'] };
const drained = (t) => untilDrained(t, [5000]);

/** One record each, so that the log is as long as the list. */
async function send(t, ids, delay = '0s') {
  for (const id of ids) await sendPlain(t, 0, id, '{}', { 'ripen-delay': delay });
}

async function recreate(t, topics) {
  await t.kafka.admin.deleteTopics(topics);
  await setup(t.options);
}

async function recreateByHand(t, topic, partitions) {
  await t.kafka.admin.deleteTopics([topic]);
  const [spec] = topicSpecs(t.names, { tiersMs: [], retiredMs: [], horizonMs: 0 }, { replicationFactor: 1 });
  await t.kafka.admin.createTopics([{ ...spec, topic, partitions }]);
}

async function expectEffects(t, ids) {
  await until(async () => expect(await t.effects()).toEqual(ids.toSorted()), 45_000);
}

async function expectAlarms(t, topics) {
  const { alarms, verdict } = await readLag(await t.connections.runtime());
  expect(alarms.map(({ kind, subject }) => `${kind} ${subject}`).sort()).toEqual(
    topics.map((topic) => `recreated ${topic}`).sort(),
  );
  expect(verdict.findings).toContainEqual(expect.objectContaining({ stage: 'alarm', severity: 'critical' }));
  const problems = (await runDoctor(t.connections)).findings.filter(({ status }) => status === 'problem');
  for (const topic of topics) expect(problems.map(({ message }) => message).join()).toContain(`"${topic}" was deleted`);
}

test.concurrent('cancels hold when a long schedule topic is replaced under serve', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished, ...SMALL });
  await Promise.all([t.serve(), t.consumeAll()]);
  const [before, cancelled] = [numbered('before', 100), numbered('cancelled', 20)];
  await send(t, before);
  await expectEffects(t, before);
  await recreate(t, [t.names.schedule]);
  // Sent through Postgres, so that only their cancels are in the new log.
  await t.sql(`select {ns}.schedule(id, delay => '2.5s') from unnest($1::text[]) id`, [cancelled]);
  await untilCount(t, 'outbox_commands', 0);
  await Promise.all(cancelled.map((id) => t.ripen.cancel(id)));
  await untilApplied(t);
  // The watermark says that they are applied, so they must be.
  expect(await count(t, 'marks')).toBe(cancelled.length);
  await send(t, ['after'], '3s');
  await until(async () => expect(await t.effects()).toContain('after'));
  await drained(t);
  expect(await t.effects()).toEqual(['after', ...before]);
  await expectAlarms(t, [t.names.schedule]);
});

test.concurrent('a place in the old log does not move the watermark past a cancel in the new', async ({
  onTestFinished,
}) => {
  const t = await install({ finished: onTestFinished, ...SMALL });
  const rt = await t.connections.runtime();
  const first = { topic: t.names.schedule, partition: 0 };
  await send(t, numbered('before', 3));
  const reader = rt.kafka.reader({
    groupId: t.names.routerGroup,
    topics: [first.topic],
    budgetBytes: 1 << 20,
    fallbackOffsets: async () => [{ ...first, offset: 3, metadata: '' }],
  });
  await reader.joined;
  // As a router holds them that has not yet fetched or looked at metadata.
  const claims = reader.claims();
  await reader.stop();
  const stale = claims.map(({ partition, start }) => ({ partition, start }));
  const readers = { front: { claims: () => stale }, back: { claims: () => stale } };
  const readWatermark = async () =>
    Number((await t.sql('select * from {ns}.marks_watermarks where partition = 0'))[0].applied_through_ms);
  async function afterOneTick() {
    const stop = new AbortController();
    const wake = { routerTick: { sleep: async () => stop.abort() } };
    await new Watermark({ ...rt, wake }, readers, new Wakeup(rt.clock)).run(stop.signal);
    return readWatermark();
  }
  await lineageOf(rt).current();
  const atFirst = await readWatermark();
  const inOldLog = await afterOneTick();
  expect(inOldLog).toBeGreaterThan(atFirst);
  await recreateByHand(t, first.topic, 1);
  await t.ripen.cancel('x');
  expect(await afterOneTick()).toBe(inOldLog);
});

test.concurrent.for(['schedule', 'delay.5s', 'delay.final', 'ready'])(
  'all arrive when %s is replaced under serve, and outgrows the old log',
  async (name, { onTestFinished }) => {
    const t = await install({ finished: onTestFinished, ...SMALL });
    const topic = `${t.namespace}.${name}`;
    await Promise.all([t.serve(), t.consumeAll()]);
    const [before, after] = [numbered('before', 3), numbered('after', 60)];
    await send(t, before, '5s');
    await expectEffects(t, before);
    await drained(t);
    await recreate(t, [topic]);
    await send(t, after, '5s');
    await expectEffects(t, [...before, ...after]);
    await expectAlarms(t, [topic]);
  },
);

test.concurrent('no stored place outlives topics that are replaced while all is stopped', async ({
  onTestFinished,
}) => {
  const t = await install({ finished: onTestFinished, ...SMALL, settings: { cleanEvery: '250ms' } });
  const ready = t.names.ready('ordinary');
  const [server, group] = await Promise.all([t.serve(), t.consumeAll()]);
  const [before, after] = [numbered('before', 5), numbered('after', 30)];
  await sendPlain(t, 0, 'bad', '{}', { 'ripen-delay': 'soon' });
  await send(t, before);
  await expectEffects(t, before);
  await untilCount(t, `offsets where topic = '${ready}' and next_offset = 5`, 1);
  await untilCount(t, `offsets where topic = '${t.names.schedule}' and next_offset = 6`, 3);
  await Promise.all([server.stop(), group.stop()]);
  const rt = await t.connections.runtime();
  await startReplay(rt, await planReplay(rt, { group: 'g', from: 'oldest', rerun: true }));
  await t.sql('insert into {ns}.starts select group_no, $1, 0, 0, 9 from {ns}.groups', [ready]);

  const topics = [t.names.schedule, t.names.final('ordinary'), ready];
  await recreate(t, [...topics, t.names.binding]);
  await sendPlain(t, 0, 'bad-too', '{}', { 'ripen-delay': 'soon' });
  await send(t, after);
  await t.serve();
  await t.consumeAll();
  await expectEffects(t, [...before, ...after]);
  expect(await count(t, 'dead_letters')).toBe(2);
  expect(await count(t, 'ledger where rerun > 0')).toBe(0);
  expect(await count(t, 'replay_cursors where end_offset > start_offset')).toBe(0);
  expect(await count(t, 'starts where tries >= 9')).toBe(0);
  await expectAlarms(t, topics);
});

test.concurrent('a schedule topic made again by hand, with fewer partitions, is noticed', async ({
  onTestFinished,
}) => {
  const t = await install({ finished: onTestFinished, ...SMALL, partitions: 3 });
  await recreateByHand(t, t.names.schedule, 1);
  await expectAlarms(t, [t.names.schedule]);
  await send(t, ['after']);
  await Promise.all([t.serve(), t.consumeAll()]);
  await expectEffects(t, ['after']);
  await expectAlarms(t, [t.names.schedule]);
});

test.concurrent('setup makes schedule again as large as the rest, and says so with no id on record', async ({
  onTestFinished,
}) => {
  const t = await install({ finished: onTestFinished, ...SMALL, partitions: 2 });
  await t.sql('delete from {ns}.topics');
  await t.kafka.admin.deleteTopics([t.names.schedule]);
  expect(await setup(t.options)).toMatchObject({ partitions: 2, createdTopics: [t.names.schedule] });
  await expectAlarms(t, [t.names.schedule]);
});
