import { expect, test } from 'vitest';
import { untilApplied, untilCount } from '../../flow/support.js';
import { install, until } from '../../support/installation.js';

const TABLES = ['catalog', 'erasures', 'marks', 'moves', 'parked', 'tag_marks'];

test('moves and erasures stand when `schedule` is read again, into the same tables or into older ones', async () => {
  const t = await install({ partitions: 1 });
  const roles = ['router', 'relay', 'catalog'];
  let server = await t.serve({ roles });
  async function readAgain(meanwhile = '') {
    await server.stop();
    await t.sql(`${meanwhile}; delete from {ns}.offsets`);
    await t.kafka.admin.deleteGroups([t.names.frontGroup, t.names.routerGroup]);
    await t.sql('update {ns}.watermarks set applied_through_ms = 1 where partition = 0');
    await t.sql('update {ns}.front_watermarks set applied_through_ms = 1 where partition = 0');
    server = await t.serve({ roles });
    await untilApplied(t);
  }
  const state = async () => ({
    parked: await t.sql('select id, due_ms from {ns}.parked order by id'),
    moves: await t.sql('select * from {ns}.moves'),
    erasures: await t.sql('select scope, name, through, cleared from {ns}.erasures order by name'),
    payloads: await t.sql('select id from {ns}.catalog where payload is not null'),
  });

  await t.ripen.scheduleMany(['moved', 'by-id', 'by-tag'].map((id) => ({ id, tags: [id], delay: '30d', payload: id })));
  await Promise.all([untilCount(t, 'parked', 3), untilCount(t, 'catalog', 3)]);
  await t.sql(TABLES.map((table) => `create table {ns}.old_${table} as table {ns}.${table}`).join(';'));
  const dueAt = Date.now() + 7_200_000;
  await Promise.all([
    t.ripen.reschedule('moved', { delay: '9d' }),
    t.ripen.reschedule('moved', { dueAt }),
    t.ripen.erase('by-id'),
    t.ripen.erase({ tag: 'by-tag' }),
  ]);
  const before = await state();
  expect(before).toMatchObject({ parked: [{ id: 'moved', due_ms: String(dueAt) }], payloads: [{ id: 'moved' }] });

  await readAgain();
  expect(await state()).toEqual(before);

  await readAgain(TABLES.map((it) => `delete from {ns}.${it}; insert into {ns}.${it} table {ns}.old_${it}`).join(';'));
  // As if their senders' turn were over.
  await t.sql('update {ns}.erasures set erased_ms = erased_ms - 60000');
  await until(async () => expect(await state()).toEqual(before), 30_000);
});
