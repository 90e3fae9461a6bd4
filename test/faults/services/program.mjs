/**
 * A service with a database of its own. Until SIGHUP it schedules and cancels in its own transactions, and until
 * SIGTERM it handles every service's reminders. `orders` goes through Drizzle, and `billing` through pg.
 */
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { sql } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import pg from 'pg';
import { transaction } from '../../../examples/transaction.js';
import { openJournal } from '../journal.mjs';
import { seeded } from '../random.mjs';
import { KINDS } from './checker.mjs';

const { library, dir, seed, rate, service, url } = JSON.parse(process.env.FAULTS_PLAN);
const life = process.env.FAULTS_LIFE;
const noteCancel = openJournal(dir, 'cancels');
const noteTried = openJournal(dir, 'tried');
const random = seeded(`${seed}/${service}/${life}`);
// Transactions at a time, so that a frozen database does not make them pile up.
const MOST_OPEN = 20;

const { connect } = await import(library);
const { fromDrizzle } = await import(new URL('adapters/drizzle.js', library));
const pool = new pg.Pool({ connectionString: url, max: 4, connectionTimeoutMillis: 3000, query_timeout: 8000 });
pool.on('error', () => {}).on('connect', (client) => client.on('error', () => {}));
const db = service === 'orders' ? drizzle(pool) : undefined;
const ripen = await connect({ serviceDatabase: db ? fromDrizzle(db) : url });
const inTransaction = (work) => (db ? db.transaction(work) : transaction(pool, work));

function insert(tx, table, rows) {
  const columns = Object.keys(rows[0]).join();
  const head = `insert into ${table} (${columns}) select ${columns} from json_populate_recordset(null::${table}, `;
  const json = JSON.stringify(rows);
  return db ? tx.execute(sql`${sql.raw(head)}${json})`) : tx.query(`${head}$1)`, [json]);
}

/** A row of `sent` commits with each command, so the database itself says which commands count. */
async function schedule(tx, reminders) {
  const rows = reminders.map(({ id, kind, dueAt }) => ({ id, kind, due_ms: dueAt.getTime() }));
  for (const { id, kind, due_ms: dueMs } of rows) noteTried({ service, id, kind, dueMs, atMs: Date.now() });
  await insert(tx, 'sent', rows);
  await ripen.scheduleMany(reminders, { tx });
}

async function story(name) {
  const dueAt = new Date(Date.now() + random.between(0, 4000));
  // Each failure costs several transactions in two databases, so many would leave no time to recover in.
  const kinds = KINDS.filter((kind) => kind !== 'flaky' || random.chance(0.2));
  const reminders = kinds.map((kind) => ({ id: `${name}:${kind}`, kind, dueAt }));
  const rollsBack = random.chance(0.1);
  const { id } = random.pick(reminders);
  const cancelAfterMs = random.between(0, 1500);
  await inTransaction(async (tx) => {
    await schedule(tx, reminders);
    if (rollsBack) throw new Error('rolled back on purpose');
  });
  await sleep(cancelAfterMs);
  const sentMs = Date.now();
  await inTransaction(async (tx) => {
    await insert(tx, 'cancels', [{ id }]);
    await ripen.cancel(id, { tx });
  });
  noteCancel({ service, id, sentMs, ackedMs: Date.now() });
}

function write(reminders, { tx }) {
  const rows = reminders.map(({ id, failures }) => ({ id, failure: failures.at(-1)?.message ?? null }));
  return insert(tx, 'effects', rows);
}

const retry = { delays: Array(10).fill('300ms') };
await ripen.consume({
  group: service,
  from: 'oldest',
  lease: '4s',
  handlers: {
    batch: { retry, transactionBatch: write },
    single: { retry, guard: () => true, transaction: (reminder, context) => write([reminder], context) },
    flaky: {
      retry,
      async transaction(reminder, context) {
        await write([reminder], context);
        if (reminder.failures.length === 0) throw new Error('flaky');
      },
    },
    outside: { retry, run: () => sleep(20), commit: (reminder, _result, context) => write([reminder], context) },
    chain: {
      retry,
      async transaction(reminder, context) {
        await write([reminder], context);
        await schedule(context.tx, [{ id: `${reminder.id}/${service}`, kind: 'batch', dueAt: new Date() }]);
      },
    },
  },
});

let isSending = true;
process.on('SIGHUP', () => {
  isSending = false;
});
const stopped = once(process, 'SIGTERM').then(() => (isSending = false));
console.log('serving');

const open = new Set();
for (let count = 0; isSending; await sleep((1000 * KINDS.length) / rate)) {
  if (open.size >= MOST_OPEN) continue;
  const told = story(`${service}-${life}-${count++}`)
    .catch(() => {})
    .then(() => open.delete(told));
  open.add(told);
}
await Promise.all(open);
console.log('quiet');
await stopped;
await ripen.close();
// Drizzle keeps a connection whose BEGIN has failed, so the pool may never end.
process.exit();
