import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'vitest';
import { countWaiting, listReminders, previewCancelKind } from '../../../src/ops/lookup/list.js';
import { upcoming } from '../../../src/ops/lookup/upcoming.js';
import { readIdRows } from '../../../src/store/admin/lookup.js';
import { install } from '../../support/installation.js';

async function listAll(rt, query = {}) {
  const items = [];
  let after: string | undefined;
  do {
    const page = await listReminders(rt, { ...query, after });
    items.push(...page.items);
    after = page.next ?? undefined;
  } while (after);
  return items;
}

async function run(it, ...args) {
  const child = it.cli(args);
  return { code: await child.exited, stdout: child.stdout, stderr: child.stderr };
}

const catalogued = async (it) => (await it.sql('select count(*)::int from {ns}.catalog'))[0].count;

test.concurrent('each of 1,000 cancels in flight is told truly', async ({ expect, onTestFinished }) => {
  const it = await install({ finished: onTestFinished });
  await it.serve();
  await it.consumeAll();
  await it.ripen.schedule({ id: 'warm', delay: '0s' });
  await it.settled(1);
  const dueAt = Date.now() + 2500;
  const ids = Array.from({ length: 1000 }, (_, n) => `r${n}`);
  await it.ripen.scheduleMany(ids.map((id) => ({ id, kind: 'race', dueAt })));
  const cancelAt = (id, atMs) => new Promise((go) => setTimeout(go, atMs - Date.now())).then(() => it.ripen.cancel(id));
  await Promise.all(ids.map((id, n) => cancelAt(id, dueAt - 50 + n / 10)));

  const rt = await it.connections.runtime();
  const decided = () => listAll(rt, { kind: 'race', state: ['cancelled', 'delivered'], limit: 1000 });
  await expect.poll(async () => (await decided()).length, { interval: 500 }).toBe(1000);
  await expect.poll(() => catalogued(it)).toBe(2001);
  const effects = new Set(await it.effects());
  expect((await decided()).filter(({ id, state }) => (state === 'delivered') !== effects.has(id))).toEqual([]);
  // A cancel that was too late for release may still have stopped the first attempt.
  const released = new Set((await it.deliveries()).map(({ id }) => id));
  for (const id of ids.filter((_, n) => n % 50 === 0)) {
    const told = [effects.has(id) ? 'delivered' : 'cancelled', !released.has(id)];
    const story = await it.ripen.get(id);
    expect([story.state, story.cancelledInTime]).toEqual(told);
  }
});

test.concurrent('get works with the catalog left out, and with no Kafka', async ({ expect, onTestFinished }) => {
  const it = await install({ finished: onTestFinished });
  await it.serve({ roles: ['router', 'tier', 'release', 'scanner', 'relay'] });
  const failing = { run: () => Promise.reject(new Error('mail is down')), retry: ['1h'] };
  await it.ripen.consume({ group: 'g', handlers: { mail: failing, '*': it.writeEffects('g') } });
  await it.ripen.scheduleMany([
    { id: 'far', delay: '40d', payload: { far: true }, tags: ['t'] },
    { id: 'done', delay: '0s' },
    { id: 'failing', kind: 'mail', delay: '0s', payload: 7 },
    { id: 'series', repeat: { every: '1h' } },
  ]);
  await expect
    .poll(() => it.ripen.get('failing'))
    .toMatchObject({
      state: 'pending',
      payload: 7,
      deliveries: [{ group: 'g', attempts: 1, lastError: 'mail is down', nextRetryAt: expect.any(Date) }],
    });
  await expect.poll(() => it.ripen.get('done')).toMatchObject({ state: 'delivered', kind: 'default' });
  await expect.poll(() => it.ripen.get('series')).toMatchObject({ state: 'waiting', repeat: { every: '1h' } });
  await expect.poll(async () => (await it.ripen.get('far')).catalog?.behindRecords).toBeGreaterThan(0);
  expect((await listAll(await it.connections.runtime())).map(({ id }) => id)).toEqual(['far', 'series']);

  const withoutKafka = await it.client({ brokers: ['127.0.0.1:1'] });
  expect(await withoutKafka.get('far')).toMatchObject({ payload: { far: true }, tags: ['t'], catalog: null });
  expect(await withoutKafka.get('unknown')).toBeUndefined();
  await expect(it.ripen.get('')).rejects.toMatchObject({ code: 'invalid-input' });
});

test.concurrent('list folds and counts what stands, and import reads it back', async ({ expect, onTestFinished }) => {
  const [it, copy] = await Promise.all([install({ finished: onTestFinished }), install({ finished: onTestFinished })]);
  await Promise.all([it.serve(), copy.serve({ roles: ['router', 'relay', 'scanner', 'catalog'] })]);
  const { ripen } = it;
  await ripen.scheduleMany([
    { id: '=odd, "id"', kind: 'a', delay: '20m', payload: { text: 'é\u2028\x7f' }, tags: ['x y'], headers: { h: 'v' } },
    { id: 'bytes', kind: 'a', delay: '10d', payload: Buffer.from([0, 255]), lane: 'bulk', expiresAfter: '1h' },
    { id: 'twice', kind: 'b', delay: '25m' },
    { id: 'twice', kind: 'b', delay: '25m10s' },
    { id: 'moved', kind: 'b', delay: '10m' },
    { id: 'gone', kind: 'a', delay: '10m' },
    { id: 'tagged', kind: 'a', delay: '11m', tags: ['user:9'] },
    { id: 'series', kind: 'b', repeat: { every: '1h', startAt: Date.now() + 3 * 86_400_000 } },
  ]);
  await ripen.cancel({ tag: 'user:9' });
  await ripen.replace({ id: 'moved', kind: 'b', delay: '5h' });
  await ripen.cancel('gone');
  const rt = await it.connections.runtime();
  const ids = async (query) => (await listAll(rt, query)).map(({ id }) => id);
  await expect.poll(() => catalogued(it)).toBe(10);
  await expect.poll(() => ids({ limit: 2 })).toEqual(['=odd, "id"', 'twice', 'moved', 'bytes', 'series']);
  await expect.poll(() => ids({ state: 'cancelled' })).toEqual(['gone', 'tagged']);
  expect(await ids({ kind: 'b', dueTo: Date.now() + 86_400_000 })).toEqual(['twice', 'moved']);
  expect(await ids({ tag: 'x y' })).toEqual(['=odd, "id"']);
  await expect(listReminders(rt, { after: 'nonsense' })).rejects.toThrow(/is not a cursor/);

  const totals = async () => Object.values(await upcoming(rt)).map(({ total }) => total);
  await expect.poll(totals).toEqual([2, 3, 5]);
  const waiting = await Promise.all(
    [{}, { kind: 'b' }, { tag: 'x y' }, { tag: 'user:9' }].map((q) => countWaiting(rt, q)),
  );
  expect(waiting.map(({ count }) => count)).toEqual([5, 3, 1, 0]);
  const preview = await previewCancelKind(rt, { kind: 'a', scheduledFrom: new Date(0), scheduledTo: new Date() });
  expect([preview.count, preview.sample.map(({ id }) => id).sort()]).toEqual([2, ['=odd, "id"', 'bytes']]);

  const [gone, unknown, table, csv, jsonl] = await Promise.all([
    run(it, 'show', 'gone'),
    run(it, 'show', 'nobody'),
    run(it, 'list', '--limit', '2'),
    run(it, 'list', '--kind', 'a', '--format', 'csv'),
    run(it, 'list', '--kind', 'b', '--format', 'jsonl'),
  ]);
  expect(gone).toMatchObject({ code: 0, stdout: expect.stringMatching(/before the due time: in time/) });
  expect(unknown).toMatchObject({ code: 1, stdout: '', stderr: expect.stringMatching(/nothing is known/) });
  expect([table.stdout.trim().split('\n').length, table.stderr]).toEqual([3, expect.stringMatching(/--after \S+/)]);

  const dir = await mkdtemp(join(tmpdir(), 'ripen-list-'));
  onTestFinished(() => rm(dir, { recursive: true }));
  await Promise.all(
    Object.entries({ 'a.csv': csv, 'b.jsonl': jsonl }).map(async ([name, { stdout }]) => {
      await writeFile(join(dir, name), stdout);
      expect(await run(copy, 'import', join(dir, name))).toMatchObject({ code: 0 });
    }),
  );
  const content = async (from) =>
    (await listAll(await from.connections.runtime())).map(({ anchorMs, scheduledAt: _, ...item }) => item);
  await expect.poll(() => content(copy)).toEqual(await content(it));
});

test.concurrent('large tables are paged, estimated and probed by id', async ({ expect, onTestFinished }) => {
  const it = await install({ finished: onTestFinished });
  await it.sql(
    `insert into {ns}.catalog (due_ms, id, command_id, position, kind)
     select {ns}.now_ms() + 1800000 + greatest(n, 24000), 'r' || lpad(n::text, 5, '0'), decode(md5(n::text), 'hex'),
       decode(lpad('1', 32, '0'), 'hex'), case when n % 1000 = 0 then 'rare' else 'common' end
     from generate_series(1, 30000) n`,
  );
  await it.sql(
    `insert into {ns}.marks select id, command_id || 'x', decode(lpad('2', 32, '0'), 'hex'), false, null, 0
     from {ns}.catalog where right(id, 1) in ('1', '3', '5', '7', '9')`,
  );
  const rt = await it.connections.runtime();
  const first = await listReminders(rt, { kind: 'none' });
  expect(first).toEqual({ items: [], next: expect.any(String) });
  const rare = Array.from({ length: 30 }, (_, n) => `r${String((n + 1) * 1000).padStart(5, '0')}`);
  expect((await listAll(rt, { kind: 'rare', limit: 7 })).map(({ id }) => id)).toEqual(rare);
  const { hour } = await upcoming(rt);
  expect(hour.estimated).toBe(true);
  expect(Math.abs(hour.total - 15_000)).toBeLessThan(1500);

  await it.sql(
    `insert into {ns}.groups (name) values ('g');
     insert into {ns}.parked select due_ms, id, command_id, position, kind, '{}', 'ordinary', '' from {ns}.catalog;
     insert into {ns}.ledger select n, n, now(), 1, 1, 0, 'r00001', '', '', 'k', 'delivered' from generate_series(1, 30000) n;
     analyze {ns}.catalog, {ns}.parked, {ns}.ledger, {ns}.marks`,
  );
  await rt.db.transaction(async (tx) => {
    const text =
      'select sum(seq_tup_read + idx_tup_fetch)::int as n from pg_stat_xact_user_tables where schemaname = $1';
    const rowsRead = async () => (await tx.rows(text, [it.namespace]))[0].n;
    const before = await rowsRead();
    const { ledger } = await readIdRows(tx, ['r00001'], { commands: 20, deliveries: 2 });
    expect(ledger.map(({ occurrence }) => occurrence)).toEqual([30_000, 29_999]);
    expect((await rowsRead()) - before).toBeLessThan(50);
  });
});
