import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { migrationScript } from '../../src/store/installation/migrate.js';
import { owedTo, readOwed } from '../../src/store/owed/owed.js';
import { install } from '../support/installation.js';

const SCHEMA = readFileSync(new URL('../fixtures/formats/0.2/schema.sql', import.meta.url), 'utf8');

test.for([
  { removed: false, taken: ['gained'] },
  { removed: true, taken: [] },
])(
  'what 0.2 passed over is owed, unless a group had the kind all along (removed: $removed)',
  async ({ removed, taken }) => {
    const t = await install({ partitions: 1, tiers: ['5s'] });
    const { db } = await t.connections.runtime();
    await t.sql(`drop schema {ns} cascade; ${SCHEMA.replaceAll('"fixture"', '{ns}')}`);
    await t.sql(`
    insert into {ns}.groups (name) values ('mail'), ('billing') ${removed ? `, ('gone')` : ''};
    delete from {ns}.groups where name = 'gone';
    insert into {ns}.group_kinds (group_no, kind) values (1, 'digest'), (1, 'gained'), (2, 'charge');
    insert into {ns}.tallies values
      (1, 'charge', 'passed_over', 9, 1000), (2, 'digest', 'passed_over', 9, 1000), (1, 'digest', 'duplicate', 9, 1000),
      (1, 'typo', 'passed_over', 2, 1000), (2, 'typo', 'passed_over', 2, 1000),
      (1, 'gained', 'passed_over', 3, 1000), (2, 'gained', 'passed_over', 3, 1000)`);
    const [{ version }] = await t.sql('select max(version) as version from {ns}.migrations');
    await t.sql(await migrationScript(t.namespace, version));

    expect((await readOwed(db)).kinds).toMatchObject([
      { kind: 'gained', reminders: 3, groups: ['mail'] },
      { kind: 'typo', reminders: 2, groups: [] },
    ]);
    expect((await owedTo(db, 1)).map(({ kind }) => kind)).toEqual(taken);
    expect(await owedTo(db, 2)).toEqual([]);
  },
);
