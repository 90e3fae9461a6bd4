import { test } from 'vitest';
import { openClient } from '../../src/app/connect.js';
import { ROLES } from '../../src/core/roles.js';
import { install, until } from '../support/installation.js';
import { importText } from './support.js';

/** Nothing is released before `start`, which first waits for the router, so every cancel and replace is in time. */
async function installed({ onTestFinished, expect }) {
  const site = await install({ finished: onTestFinished });
  const { send } = openClient(site.connections);
  await site.serve({ roles: ROLES.filter((role) => role !== 'release' && role !== 'targets') });
  const handled = [];
  const dueAt = new Date(Date.now() + 1000).toISOString();
  const run = ({ id, payload }) => void handled.push(`${id}=${payload}`);
  const csv = (rows) => `id,payload,orderKey,dueAt\n${rows.map((row) => `${row},${dueAt}\n`).join('')}`;
  return {
    ...site,
    send,
    csv,
    handled,
    async importing(rows, flags = []) {
      const child = site.cli(['import', '-', ...flags]);
      child.process.stdin.end(typeof rows === 'string' ? rows : csv(rows));
      expect(await child.exited, child.stderr).toBe(0);
    },
    conflicts: async () =>
      (await site.sql(`select distinct id from {ns}.dead_letters where reason = 'id-conflict' order by id`)).map(
        ({ id }) => id,
      ),
    async start() {
      const sentMs = Date.now();
      await until(async () =>
        expect(Number((await site.sql('select through_ms from {ns}.watermark'))[0].through_ms)).toBeGreaterThan(sentMs),
      );
      await Promise.all([
        site.serve({ roles: ['release'] }),
        site.ripen.consume({ group: 'g', handlers: { '*': { run } } }),
      ]);
    },
    /** Waits for `count` reminders, and for one that is due after all that has been sent. */
    async drained(count) {
      const id = `last:${Date.now()}`;
      await site.ripen.schedule({ id, dueAt: Math.max(Date.parse(dueAt), Date.now()) + 2000, payload: 0 });
      await until(() => expect(handled).toContain(`${id}=0`));
      await until(
        () => expect(handled.filter((each) => !each.startsWith('last:')).length).toBeGreaterThanOrEqual(count),
        30_000,
      );
      return handled.filter((each) => !each.startsWith('last:'));
    },
  };
}

test.concurrent('an edit to one row is a conflict, and revives no other', async (context) => {
  const { expect } = context;
  const { ripen, importing, start, drained, conflicts } = await installed(context);
  await importing(['edited,1,', 'cancelled,1,', 'same,1,', 'rekeyed,1,k']);
  await ripen.cancel('cancelled');
  await importing(['new,1,', 'same,1,', 'edited,2,', 'cancelled,1,', 'rekeyed,1,j']);
  await until(async () => expect(await conflicts()).toEqual(['edited', 'rekeyed']));
  await start();
  expect((await drained(4)).sort()).toEqual(['edited=1', 'new=1', 'rekeyed=1', 'same=1']);
  expect(await conflicts()).toEqual(['edited', 'rekeyed']);
});

test.concurrent('with replace, changed rows are replaced and the others left alone', async (context) => {
  const { expect } = context;
  const { ripen, importing, start, drained, conflicts } = await installed(context);
  await importing(['edited,1,', 'undone,1,', 'cancelled,1,', 'same,1,']);
  await ripen.cancel('cancelled');
  await importing(['edited,2,', 'undone,2,', 'cancelled,1,', 'same,1,'], ['--replace']);
  const last = ['edited,2,', 'undone,1,', 'cancelled,1,', 'same,1,'];
  await importing(last, ['--replace']);
  await start();
  const once = ['edited=2', 'same=1', 'undone=1'];
  expect((await drained(3)).sort()).toEqual(once);
  await importing(last, ['--replace']);
  await importing(last);
  expect((await drained(3)).sort()).toEqual(once);
  expect(await conflicts()).toEqual([]);
});

test.concurrent('a row that was a conflict can be imported again with replace', async (context) => {
  const { expect } = context;
  const { importing, start, drained, conflicts, ripen, handled } = await installed(context);
  await start();
  await ripen.schedule({ id: 'a', payload: 1, delay: '30d' });
  const rows = `id,payload,delay\na,2,20d\n`;
  await importing(rows);
  await until(async () => expect(await conflicts()).toEqual(['a']));
  await importing(rows, ['--replace']);
  await drained(0);
  await until(async () => expect(await ripen.get('a')).toMatchObject({ payload: 2, state: 'waiting' }));
  expect(handled).toHaveLength(1);
});

test.concurrent('cancelled rows whose order keys are corrected are scheduled, in the order of the file', async (context) => {
  const { expect } = context;
  const { ripen, importing, start, drained } = await installed(context);
  const ids = Array.from({ length: 60 }, (_, n) => `row:${(n * 37) % 60}`);
  await importing(ids.map((id) => `${id},1,wrong`));
  await Promise.all(ids.map((id) => ripen.cancel(id)));
  await importing(ids.map((id) => `${id},1,right`));
  await start();
  expect(await drained(60)).toEqual(ids.map((id) => `${id}=1`));
});

test.concurrent('a file that was stored under one key for all its rows revives nothing', async (context) => {
  const { expect } = context;
  const { ripen, importing, csv, send, start, drained, conflicts } = await installed(context);
  const rows = ['cancelled,1,', 'same,1,k'];
  const { commands } = await importText(csv(rows), { nowMs: Date.now() });
  await send(commands.map((command, index) => ({ ...command, commandId: Buffer.alloc(16, index + 1) })));
  await ripen.cancel('cancelled');
  await importing(rows);
  await importing([...rows, 'new,1,']);
  await start();
  expect((await drained(2)).sort()).toEqual(['new=1', 'same=1']);
  expect(await conflicts()).toEqual([]);
});

test.concurrent('an unchanged row undoes no move, with replace or without', async (context) => {
  const { expect } = context;
  const { importing, start, drained, conflicts, ripen } = await installed(context);
  await start();
  const rows = 'id,payload,delay\na,1,20d\n';
  await importing(rows);
  await until(async () => expect(await ripen.reschedule('a', { delay: '1s' })).toBe(true));
  expect(await drained(1)).toEqual(['a=1']);
  await importing(rows);
  await importing(rows, ['--replace']);
  expect(await drained(1)).toEqual(['a=1']);
  await until(async () => expect((await ripen.get('a')).state).toBe('delivered'));
  expect(await conflicts()).toEqual([]);
});
