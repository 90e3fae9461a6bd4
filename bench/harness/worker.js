// One consumer process of any system. It counts what it handles, and answers the harness's questions.
import pg from 'pg';
import { openPipelines } from './pipelines.js';

const settings = JSON.parse(process.argv[2]);
const { system, group, databaseUrl, livePrefix, handler, hotRows, threeStatements } = settings;
const EFFECT = {
  name: 'effect',
  text: `insert into effects_${group} (id) select unnest($1::text[]) on conflict do nothing`,
};
const ONE_EFFECT = `insert into effects_${group} (id) values ($1)`;
const COUNTED_EFFECT = `with effect as (${ONE_EFFECT}) update counters set total = total + 1 where number = $2`;

const fresh = () => ({
  handled: 0,
  live: 0,
  early: 0,
  repeated: 0,
  outOfOrder: 0,
  errors: 0,
  lastEffectAt: 0,
  recent: [],
});
let stats = fresh();
let lateness = [];
/** By order key, the index with which its latest id ends. */
const latest = new Map();

function onError(error) {
  if (stats.errors++ < 3) console.error(error);
}

/** Called as a handler gets the job. */
function arrived(job, now = Date.now()) {
  if (now < job.due) stats.early++;
  if (job.id.startsWith(livePrefix)) lateness.push(now - job.due);
}

function done(ids) {
  let last;
  for (const id of ids) {
    if (id.startsWith(livePrefix)) stats.live++;
    else {
      stats.handled++;
      last = id;
    }
  }
  // One id from each of the latest batches, by which the harness sees that their transactions have committed.
  if (last !== undefined && stats.recent.push(last) > 64) stats.recent.splice(0, 32);
  stats.lastEffectAt = Date.now();
}

/** Returns how many of the rows were there already. */
async function writeEffects(client, ids) {
  const { rowCount } = await client.query({ ...EFFECT, values: [ids] });
  stats.repeated += ids.length - rowCount;
  return ids.length - rowCount;
}

/** Group commit: jobs that start while an insert is in flight share the next. Each resolves once it is committed. */
async function groupCommit() {
  const db = new pg.Client(databaseUrl);
  await db.connect();
  let next = null;
  let flushing = false;

  async function flush() {
    while (next) {
      const batch = next;
      next = null;
      try {
        await writeEffects(db, batch.ids);
        done(batch.ids);
        batch.resolve();
      } catch (error) {
        onError(error);
        batch.reject(error);
      }
    }
    flushing = false;
  }

  return (job) => {
    arrived(job);
    next ??= { ids: [], ...Promise.withResolvers() };
    next.ids.push(job.id);
    if (!flushing) {
      flushing = true;
      setImmediate(flush);
    }
    return next.promise;
  };
}

/** What most handlers do: one statement of their own. With `hotRows`, it also counts the job in one of that many rows. */
async function writeOne(client, job) {
  arrived(job);
  const values = [job.id];
  if (hotRows) values.push(Math.floor(Math.random() * hotRows));
  await client.query(hotRows ? COUNTED_EFFECT : ONE_EFFECT, values);
}

/** A look at a row, the effect and a line in a log, each awaited. */
async function writeThree(client, job) {
  arrived(job);
  const { rows } = await client.query('select total from counters where number = $1', [job.id.length]);
  await client.query(ONE_EFFECT, [job.id]);
  await client.query('insert into log (id, total) values ($1, $2)', [job.id, rows[0].total]);
}

/** The handler may be called again after a deadlock, so the ids that it has seen are counted, and not the calls. */
const seen = new Set();
async function transaction({ payload }, { tx }) {
  await (threeStatements ? writeThree : writeOne)(tx, payload);
  if (!seen.has(payload.id)) done([payload.id]);
  if (hotRows) seen.add(payload.id);
}

/** A peer's counterpart of `transaction`. One statement is atomic by itself, and three need a transaction. */
async function throughPool() {
  const { pipelines } = settings.config;
  const openPool = () => new pg.Pool({ connectionString: databaseUrl, max: pipelines ?? 10, pipeline: pipelines > 0 });
  const pool = pipelines && !threeStatements ? await openPipelines(databaseUrl, pipelines) : openPool();
  async function inTransaction(job) {
    const client = await pool.connect();
    try {
      const begun = client.query('begin');
      await Promise.all([begun, pipelines ? writeThree(client, job) : begun.then(() => writeThree(client, job))]);
      await client.query('commit');
    } finally {
      client.release();
    }
  }
  return (job) => (threeStatements ? inTransaction(job) : writeOne(pool, job)).then(() => done([job.id]));
}

async function doNothing(job) {
  arrived(job);
  done([job.id]);
}

function checkOrder(key, id) {
  const index = Number(id.slice(id.lastIndexOf(':') + 1));
  if (index <= latest.get(key)) stats.outOfOrder++;
  latest.set(key, index);
}

async function transactionBatch(reminders, { tx }) {
  const now = Date.now();
  const ids = reminders.map(({ payload, orderKey }) => {
    arrived(payload, now);
    if (orderKey !== undefined) checkOrder(orderKey, payload.id);
    return payload.id;
  });
  // Throwing leaves the fault in the ledger, where it outlives a process that is killed.
  if (handler === 'effect' && (await writeEffects(tx, ids)) > 0) throw new Error('an effect was repeated');
  done(ids);
}

if (handler === 'pull') {
  const { pullFrom } = await import('./pull-worker.js');
  await pullFrom({ ...settings, onError, handle: doNothing });
} else if (system === 'ripen') {
  const { connect } = await import('../../dist/index.js');
  const { concurrency, rate, maxPending } = settings;
  const handlers = {
    effect: { transactionBatch },
    ledger: { transactionBatch },
    insert: { transaction },
    nothing: { run: ({ payload }) => doNothing(payload), concurrency, ...(rate && { rate }) },
    failing: { run: () => Promise.reject(new Error('the destination is down')) },
  };
  const ripen = await connect();
  const byKind = (settings.kinds ?? ['digest']).map((kind) => [kind, handlers[handler]]);
  await ripen.consume({ group, from: 'oldest', maxPending, handlers: Object.fromEntries(byKind) });
} else {
  const { work } = await import(`../peers/${system}.js`);
  const handlers = { effect: groupCommit, insert: throughPool, nothing: () => doNothing };
  await work({ ...settings, onError, handle: await handlers[handler]() });
}

process.on('disconnect', () => process.exit());
process.on('SIGTERM', () => process.exit());
process.on('message', ({ withLateness, reset }) => {
  process.send(withLateness ? { ...stats, lateness } : stats);
  if (withLateness) lateness = [];
  if (!reset) return;
  [stats, lateness] = [fresh(), []];
  latest.clear();
});
process.send('ready');
