/** This release against a later one: a copy of the build with one more migration. */
import { cpSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { schemaVersion } from '../../src/store/installation/migrations.js';
import { inTransaction } from '../flow/support.js';
import { install, until } from '../support/installation.js';
import { SMALL } from './support.js';

const ROOT = fileURLToPath(new URL('../../', import.meta.url));
const LATER = schemaVersion() + 1;
const OUTDATED = /this process is older than schema/;

/** Returns a function that runs the later release's command line. Its `consume` starts group `g` there. */
function laterRelease(t, finished, migration = 'select 1;') {
  const dir = mkdtempSync(join(tmpdir(), 'ripen-later-'));
  finished(() => rmSync(dir, { recursive: true }));
  for (const name of ['dist', 'migrations', 'schemas', 'package.json']) {
    cpSync(join(ROOT, name), join(dir, name), { recursive: true });
  }
  symlinkSync(join(ROOT, 'node_modules'), join(dir, 'node_modules'));
  writeFileSync(join(dir, 'migrations', `${LATER}-later.sql`), migration);
  const program = `
    const ripen = await (await import(${JSON.stringify(join(dir, 'dist/index.js'))})).connect();
    const transaction = ({ id }, { tx }) => tx.query("insert into ${t.namespace}.effects values ('later', $1)", [id]);
    await ripen.consume({ group: 'g', handlers: { '*': { transaction } } });`;
  const consume = () => t.node(['--input-type=module', '-e', program]);
  return Object.assign((...args) => t.node([join(dir, 'dist/cli/main.js'), ...args]), { consume });
}

test.concurrent('a process that runs on through setup stalls, and gives way', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished, ...SMALL });
  const later = laterRelease(t, onTestFinished);
  await t.serve();
  await t.consumeAll();
  await t.ripen.schedule({ id: 'before', delay: '0s' });
  await t.settled(1);
  await until(async () => expect(await t.kafka.admin.committed(t.names.routerGroup)).toMatchObject([{ offset: 1 }]));
  expect(await later('setup').exited).toBe(0);
  const routed = 'select next_offset::int from {ns}.offsets where reader = $1';
  expect(await t.sql(routed, [t.names.routerGroup])).toEqual([{ next_offset: 1 }]);

  await t.ripen.schedule({ id: 'sent', delay: '0s' });
  await inTransaction(t, 'commit', (tx) => t.ripen.schedule({ id: 'in-tx', delay: '0s' }, { tx }));
  await t.sql(`select "{ns}".schedule('by-sql', delay => '0s')`);
  await until(() => expect(t.logs.map(({ message }) => message)).toContainEqual(expect.stringMatching(OUTDATED)));
  const { db } = await t.connections.uncheckedRuntime();
  await expect(db.run('delete from {ns}.marks')).rejects.toThrow(OUTDATED);
  await expect(db.run('delete from {ns}.outbox_commands')).rejects.toThrow(OUTDATED);

  later('serve');
  const ready = [{ topic: t.names.ready('ordinary'), partition: 0 }];
  await until(async () => expect((await t.kafka.admin.offsets(ready, 'end'))[0].offset).toBeGreaterThanOrEqual(4));
  later.consume();
  await t.settled(4);
  expect(await t.effects()).toEqual(['before']);
  expect(await t.effects('later')).toEqual(['by-sql', 'in-tx', 'sent']);
});

test.concurrent('a migration that fails lets the running processes go on', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished, ...SMALL });
  await t.serve();
  await t.consumeAll();
  expect(await laterRelease(t, onTestFinished, 'select 1 / 0;')('setup').exited).not.toBe(0);
  await t.ripen.schedule({ id: 'after', delay: '0s' });
  await t.settled(1);
  expect(await t.effects()).toEqual(['after']);
});

test.concurrent('after the printed SQL, nothing starts until setup has converted', async ({ onTestFinished }) => {
  const t = await install({ finished: onTestFinished, ...SMALL });
  const later = laterRelease(t, onTestFinished, 'update {ns}.pruning set cutoff_ms = least(cutoff_ms, {ns}.now_ms());');
  const printing = later('setup', '--print', 'sql');
  await printing.exited;
  await t.sql(printing.stdout.slice(0, printing.stdout.indexOf('grant usage')));
  const early = later('serve');
  expect(await early.exited).not.toBe(0);
  expect(early.stderr).toContain(`is at version ${LATER - 1} of ${LATER}. Run \`ripen setup\`.`);
  expect(await later('setup').exited).toBe(0);
  expect(await later('groups').exited).toBe(0);
});
