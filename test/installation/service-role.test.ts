import { expect, onTestFinished, test } from 'vitest';
import { install, until } from '../support/installation.js';
import { servers } from '../support/servers.js';
import { SMALL } from './support.js';

test("a service's role consumes, and does none of an operator's work", async () => {
  const t = await install(SMALL);
  const role = `${t.namespace}_service`;
  const databaseUrl = Object.assign(new URL(servers.databaseUrl), { username: role, password: role }).href;
  const printing = t.cli(['setup', '--print', 'service-role', '--role', role]);
  await printing.exited;
  // What an earlier script granted is taken away.
  await t.sql(`create role ${role} login password '${role}'; grant all on {ns}.groups to ${role}; ${printing.stdout}`);
  onTestFinished(() => t.sql(`drop owned by ${role}; drop role ${role}`));
  await t.serve();
  await t.ripen.consume({ group: 'another', handlers: { other: { run() {} } } });
  const service = await t.client({ databaseUrl });
  const first = await service.consume({ group: 'g', handlers: { k: { run() {} } } });
  await t.ripen.scheduleMany(['owed', 'k'].map((kind) => ({ id: kind, kind, delay: '0s' })));
  await t.settled(1);
  await until(async () => expect(await t.sql('select from {ns}.owed')).not.toEqual([]));
  await first.stop();
  // What it is owed comes by a replay, which is the one sort that it may start.
  await service.consume({ group: 'g', handlers: { k: { run() {} }, owed: { run() {} } } });
  expect(await t.settled(2)).toMatchObject([{ outcome: 'delivered' }, { outcome: 'delivered' }]);
  expect(await t.sql('select from {ns}.replays')).toHaveLength(1);
  await service.close();

  const refused = [
    ...['pause --group another', 'pause --group another --kind other', 'token create mine', 'token list'],
    ...['replay --group another --from oldest --execute', 'replay --group g --from oldest --rerun --execute'],
  ].map((line) => t.cli(line.split(' '), { DATABASE_URL: databaseUrl }));
  for (const child of refused)
    expect([await child.exited, child.stderr]).toEqual([1, expect.stringContaining('permission denied')]);
  const deletable =
    await t.sql(`select name from unnest('{groups,group_kinds,replays,alarms,audit,ledger,servers}'::text[]) name
    where has_table_privilege('${role}', '{ns}.' || name, 'delete')`);
  expect(deletable).toEqual([]);
});
