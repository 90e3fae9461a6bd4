import { expect, onTestFinished, test } from 'vitest';
import { install } from '../support/installation.js';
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
  await t.consumeAll('another');
  const service = await t.client({ databaseUrl });
  await service.consume({ group: 'g', from: 'oldest', handlers: { k: { run() {} } } });
  await t.ripen.schedule({ id: 'a', kind: 'k', delay: '0s' });
  expect(await t.settled(1)).toMatchObject([{ outcome: 'delivered' }]);
  await service.close();

  const refused = ['pause --group another', 'pause --group another --kind k', 'token create mine', 'token list'].map(
    (line) => t.cli(line.split(' '), { DATABASE_URL: databaseUrl }),
  );
  for (const child of refused)
    expect([await child.exited, child.stderr]).toEqual([1, expect.stringContaining('permission denied')]);
  const deletable = await t.sql(`select name from unnest('{groups,group_kinds,replays,alarms,audit}'::text[]) name
    where has_table_privilege('${role}', '{ns}.' || name, 'delete')`);
  expect(deletable).toEqual([]);
});
